// The participant's page. It never learns the truth, the case or a name: only a trial's number and its pixels.

const FIXATION_MS = 500;
const RETRY_MS = 500;
const ATTENTION_MS = 2000; // after a longer wait for the server, the next pair waits for the participant
const REQUEST_MS = 15000;
const KEYS = { f: "same", j: "different" };
const KEY_PLACES = { KeyF: "same", KeyJ: "different" }; // for keyboards without Latin letters

const link = location.pathname;
const element = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const nextFrame = () => new Promise(requestAnimationFrame);
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

class OutOfTurn extends Error {}
class LinkClosed extends Error {}

// Tries until the server answers. `repeat: false` gives up instead, for a request that must not catch a person unready.
async function request(path, body, { repeat = true } = {}) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  for (;;) {
    let status = 0;
    let result;
    try {
      const reply = await fetch(`${link}/${path}`, { ...(body && post), signal: AbortSignal.timeout?.(REQUEST_MS) });
      result = reply.ok && (await reply.json());
      status = reply.status;
    } catch {
      // The server cannot be reached, which is handled below like its failure.
    }
    element("offline").hidden = [200, 404, 409, 422].includes(status);
    if (status === 200) return result;
    if (status === 404) throw new LinkClosed();
    if (element("offline").hidden || !repeat) throw new OutOfTurn();
    await sleep(RETRY_MS);
  }
}

// A response that the server has not acknowledged outlives a reload or a closed tab. Storage may be switched off.
function remember(response) {
  try {
    if (response) localStorage.setItem(link, JSON.stringify(response));
    else localStorage.removeItem(link);
  } catch {}
}

function remembered() {
  try {
    return JSON.parse(localStorage.getItem(link));
  } catch {
    return null;
  }
}

async function deliver({ index, response }) {
  remember({ index, response });
  try {
    await request(`trials/${index}/answer`, response);
  } finally {
    remember(null);
  }
}

function showScreen(id) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  element(id).focus({ preventScroll: true });
  scrollTo(0, 0);
}

// Resolves with the value that `watch` passes to `finish`, and then removes the listeners added through `on`.
function until(watch) {
  const listeners = new AbortController();
  const on = (target, type, listener) => target.addEventListener(type, listener, { signal: listeners.signal });
  return new Promise((finish) => watch(on, finish)).finally(() => listeners.abort());
}

function waitToContinue(id) {
  showScreen(id);
  return until((on, finish) => {
    // A finger that came down too late for the last pair must not press this button as it lifts.
    const button = element(id).querySelector(".continue");
    let pressed = false;
    on(button, "pointerdown", () => (pressed = true));
    on(button, "click", (event) => (pressed || event.detail === 0) && finish());
    on(document, "keydown", (event) => {
      if (event.key !== " " || event.repeat) return;
      event.preventDefault();
      finish();
    });
  });
}

function pause(title, text) {
  element("pause-title").textContent = title;
  element("pause-text").textContent = text;
  return waitToContinue("pause");
}

function askConsent(state) {
  element("consent-text").textContent = state.consent;
  showScreen("consent");
  return until((on, finish) => {
    on(element("agree"), "click", () => finish(true));
    on(element("decline"), "click", () => finish(false));
  });
}

function draw(state, base64) {
  const grey = atob(base64);
  const area = state.width * state.height;
  element("faces").querySelectorAll("canvas").forEach((canvas, side) => {
    const image = new ImageData(state.width, state.height);
    image.data.fill(255);
    for (let at = 0; at < area; at++) image.data.fill(grey.charCodeAt(side * area + at), 4 * at, 4 * at + 3);
    canvas.getContext("2d").putImageData(image, 0, 0);
  });
}

function hideFaces() {
  element("stage").classList.remove("showing");
  for (const canvas of element("faces").children) canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}

// Reveals both faces in one frame. The clock starts with the next frame, when that one has reached the screen.
function revealAndWait(limit) {
  return until(async (on, finish) => {
    let onset = Infinity;
    let over = false;
    const end = (response) => {
      if (over) return;
      over = true;
      hideFaces();
      finish(response);
    };
    const answer = (choice, input, event) => {
      const elapsed = event.timeStamp - onset;
      if (!choice || elapsed < 0) return;
      end(elapsed > limit ? { answer: "timeout" } : { answer: choice, response_ms: Math.round(elapsed), input });
    };
    on(document, "keydown", (event) => {
      if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
      answer(/^[a-z]$/i.test(event.key) ? KEYS[event.key.toLowerCase()] : KEY_PLACES[event.code], "key", event);
    });
    for (const button of document.querySelectorAll("[data-answer]")) {
      on(button, "pointerdown", (event) => {
        if (event.button === 0) answer(button.dataset.answer, event.pointerType || "mouse", event);
      });
    }
    on(document, "visibilitychange", () => end({ answer: "interrupted" }));
    if (document.hidden) end({ answer: "interrupted" });

    await nextFrame();
    if (over) return;
    element("stage").classList.add("showing");
    onset = await nextFrame();
    await sleep(onset + limit - performance.now());
    end({ answer: "timeout" });
  });
}

// Returns the answer, or "interrupted" if the participant may be looking elsewhere by now.
async function runTrial(state, index, label) {
  element("progress").textContent = label;
  showScreen("trial");
  await sleep(FIXATION_MS);
  element("trial").querySelector(".chosen")?.classList.remove("chosen");
  if (document.hidden) throw new OutOfTurn();
  // Fetched at the last moment, since a pair that has left the server is never sent again.
  draw(state, (await request(`trials/${index}/show`, {}, { repeat: false })).pixels);
  const response = await revealAndWait(state.limit_ms);
  element("trial").querySelector(`[data-answer="${response.answer}"]`)?.classList.add("chosen");
  const sent = performance.now();
  await deliver({ index, response });
  return performance.now() - sent > ATTENTION_MS ? "interrupted" : response.answer;
}

async function runBlocks(state) {
  const parts = state.blocks.filter((block) => !block.practice);
  let first = 0;
  for (const block of state.blocks) {
    const name = block.practice ? "Practice" : `Part ${parts.indexOf(block) + 1} of ${parts.length}`;
    const last = first + block.pairs - 1;
    for (let index = Math.max(first, state.next); index <= last; index++) {
      if (index === first) {
        const note = block.practice ? "They do not count." : "They count. Rest as long as you like before you start.";
        await pause(name, `${count(block.pairs, "pair")}. ${note}`);
      } else if (index === state.next) {
        await pause("Ready to go on?", `${name}: ${count(last + 1 - index, "pair")} to go.`);
      }
      const outcome = await runTrial(state, index, `${name}: pair ${index - first + 1} of ${block.pairs}`);
      if (index === last) continue;
      // Waiting here also keeps the pairs from running out while nobody is looking.
      if (outcome === "timeout") await pause("Too slow", "Please answer sooner, and guess if you are unsure.");
      else if (outcome === "interrupted") await pause("Ready to go on?", `${name}: ${count(last - index, "pair")} to go.`);
    }
    first = last + 1;
  }
}

function prepare(state) {
  const pairs = state.blocks.reduce((sum, block) => sum + block.pairs, 0);
  const minutes = Math.ceil((pairs * (state.limit_ms + FIXATION_MS)) / 60000) + 1;
  document.querySelector('[data-fill="minutes"]').textContent = count(minutes, "minute");
  document.querySelector('[data-fill="seconds"]').textContent = count(state.limit_ms / 1000, "second");
  for (const canvas of element("faces").children) Object.assign(canvas, { width: state.width, height: state.height });
}

// Picks up from wherever the server says the participant is, and returns the last screen.
async function takePart() {
  const unsent = remembered();
  if (unsent) await deliver(unsent);
  const state = await request("state");
  prepare(state);
  if (!state.consented) {
    if (!(await askConsent(state))) return "declined";
    await request("consent", { scripted: Boolean(navigator.webdriver) });
  }
  if (state.next === 0) await waitToContinue("instructions");
  await runBlocks(state);
  return "done";
}

for (;;) {
  try {
    showScreen(await takePart());
    break;
  } catch (error) {
    if (error instanceof OutOfTurn) continue;
    if (!(error instanceof LinkClosed)) throw error;
    showScreen("closed");
    break;
  }
}
