// What a reader would miss: a page that scrolls sideways, and text or pictures that are cut off or lie on each other.
// On a screen, folded parts are opened for the check, and what a box of its own scrolls to counts as shown.
() => {
  const root = document.documentElement, onPaper = matchMedia("print").matches, faults = [], SLACK = 1.5;
  const folded = onPaper ? [] : [...document.querySelectorAll("details:not([open])")];
  folded.forEach(part => part.open = true);
  if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth - root.clientWidth} px too wide`);

  // The nearest box that cuts an element off or scrolls it.
  const frames = new Map([[document.body, {element: root, box: {left: 0, right: root.clientWidth, top: -Infinity, bottom: Infinity}}]]);
  const frameOf = element => {
    if (!frames.has(element)) {
      const {overflowX, display} = getComputedStyle(element), scrolls = !onPaper && ["auto", "scroll"].includes(overflowX);
      const own = overflowX !== "visible" && display !== "inline";
      frames.set(element, own ? {element, scrolls, box: element.getBoundingClientRect()} : frameOf(element.parentElement));
    }
    return frames.get(element);
  };

  const pieces = [], range = new Range(), texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement, name = node.data.trim().slice(0, 40);
    if (!name || parent.closest("svg, select, textarea") || !parent.checkVisibility({visibilityProperty: true})) continue;
    range.selectNode(node);
    // A font's box is taller than its letters, so lines that are set tightly do not count as overlapping.
    for (const {left, right, top, bottom, height} of range.getClientRects())
      pieces.push({node, name, left, right, top: top + height / 5, bottom: bottom - height / 5, frame: frameOf(parent)});
  }
  for (const node of document.querySelectorAll("img, svg:not([aria-hidden]), input, select")) {
    const {left, right, top, bottom} = node.getBoundingClientRect(), name = node.ariaLabel || node.alt || node.tagName;
    if (node.checkVisibility()) pieces.push({node, name, left, right, top, bottom, frame: frameOf(node.parentElement)});
  }

  let above = [];
  for (const piece of pieces.filter(one => one.right - one.left > SLACK).sort((a, b) => a.top - b.top)) {
    const {box, scrolls} = piece.frame;
    const beyond = Math.max(box.left - piece.left, box.top - piece.top, ...scrolls ? [] : [piece.right - box.right, piece.bottom - box.bottom]);
    if (beyond > SLACK) faults.push(`"${piece.name}" is cut off by ${Math.round(beyond)} px`);
    above = above.filter(other => other.bottom > piece.top + SLACK);
    for (const other of above) {
      const comparable = other.frame === piece.frame || !(scrolls || other.frame.scrolls);
      if (comparable && other.node !== piece.node && Math.min(other.right, piece.right) - Math.max(other.left, piece.left) > SLACK)
        faults.push(`"${piece.name}" overlaps "${other.name}"`);
    }
    above.push(piece);
  }
  folded.forEach(part => part.open = false);
  return faults;
}
