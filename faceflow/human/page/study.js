// The participant's page. It never learns the truth, the case or a name: only a trial's number and its pixels.

const FIXATION_MS = 500;
const RETRY_MS = 500;
const ATTENTION_MS = 2500; // a pair that would come later than this after the participant's last action waits for them
const DOUBLE_TAP_MS = 600;
const WATCH_MS = 1000;
const REQUEST_MS = 15000;
const KEYS = { f: "same", j: "different" };
const KEY_PLACES = { KeyF: "same", KeyJ: "different" }; // for keyboards without Latin letters

const link = location.pathname;
const tab = crypto.getRandomValues(new Uint32Array(4)).join("-");
const element = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const nextFrame = () => new Promise(requestAnimationFrame);
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

let lastAction = -Infinity;

class OutOfTurn extends Error {}
class LinkClosed extends Error {} // its message names the screen that explains

// Tries until the study's own server answers. Any other reply, a 404 too, may be a proxy's during a restart.
async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const stalled = setTimeout(() => (element("offline").hidden = false), ATTENTION_MS);
  try {
    for (;;) {
      const options = { ...(body && post), signal: AbortSignal.timeout?.(REQUEST_MS) };
      const reply = await fetch(`${link}/${path}`, options).catch(() => null);
      if (reply?.headers.has("Link-Closed")) throw new LinkClosed(reply.headers.get("Link-Closed"));
      if (reply?.status === 409 || reply?.status === 422) throw new OutOfTurn();
      const result = reply?.ok && (await reply.json().catch(() => null));
      if (result) return result;
      element("offline").hidden = false;
      await sleep(RETRY_MS);
    }
  } finally {
    clearTimeout(stalled);
    element("offline").hidden = true;
  }
}

// Faces that were erased must leave the screen and the page's memory. The reloaded page says why.
async function leaveIfClosed() {
  const reply = await fetch(link, { signal: AbortSignal.timeout?.(REQUEST_MS) }).catch(() => null);
  if (!reply?.headers.has("Link-Closed")) return;
  hideFaces();
  location.reload();
}

// Storage may be switched off.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {}
}

// A response outlives a reload or a closed tab until the server has it. Tabs share the storage, so each has its own key.
async function deliver(held, key = `${link}/${held.index}`) {
  withStorage((storage) => storage.setItem(key, JSON.stringify(held)));
  const forget = () => withStorage((storage) => storage.removeItem(key));
  await request(`trials/${held.index}/answer`, held.response).then(forget, (error) => {
    if (error.message !== "ended") forget(); // a store that was only moved may come back
    throw error;
  });
}

async function deliverHeld() {
  for (const key of withStorage(Object.keys) ?? []) {
    const held = key.startsWith(link) && withStorage((storage) => JSON.parse(storage.getItem(key)));
    if (held) await deliver(held, key);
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

// Shows a card, and resolves with the button that was chosen. Space chooses the one that is labelled with it.
async function choose(id) {
  showScreen(id);
  const buttons = [...element(id).querySelectorAll("button")];
  // Neither the second half of a double tap, nor a finger that came down on the last screen, may press a button here.
  for (const button of buttons) button.disabled = true;
  const waking = setTimeout(() => buttons.forEach((button) => (button.disabled = false)), DOUBLE_TAP_MS);
  const chosen = await until((on, finish) => {
    for (const button of buttons) {
      let pressed = false;
      on(button, "pointerdown", () => (pressed = !button.disabled));
      on(button, "click", (event) => (pressed || event.detail === 0) && finish(button));
      if (!button.querySelector("kbd")) continue;
      on(document, "keydown", (event) => {
        if (event.key !== " " || event.repeat || buttons.includes(event.target)) return;
        event.preventDefault();
        finish(button);
      });
    }
  });
  clearTimeout(waking);
  lastAction = performance.now();
  return chosen;
}

async function pause(title, text) {
  element("pause-title").textContent = title;
  element("pause-text").textContent = text;
  while ((await choose("pause")).id === "reread") await choose("instructions");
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

const mayBeAway = (ahead = 0) => document.hidden || performance.now() + ahead - lastAction > ATTENTION_MS;

async function fixate() {
  showScreen("trial");
  await sleep(FIXATION_MS);
  element("trial").querySelector(".chosen")?.classList.remove("chosen");
}

// Returns the answer. `getReady` waits for the participant, so that no pair catches them looking elsewhere.
async function runTrial(state, index, getReady) {
  do {
    if (mayBeAway(FIXATION_MS)) await getReady();
    await fixate();
  } while (document.hidden);
  // Fetched at the last moment, since a pair that has left the server is never sent to another tab.
  const { pixels } = await request(`trials/${index}/show`, { tab });
  const watch = setInterval(leaveIfClosed, WATCH_MS);
  while (mayBeAway()) {
    await getReady();
    await fixate();
  }
  draw(state, pixels);
  const response = await revealAndWait(state.limit_ms);
  clearInterval(watch);
  lastAction = response.input ? performance.now() : -Infinity;
  element("trial").querySelector(`[data-answer="${response.answer}"]`)?.classList.add("chosen");
  await deliver({ index, response });
  return response.answer;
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
      }
      element("progress").textContent = `${name}: pair ${index - first + 1} of ${block.pairs}`;
      const getReady = () => pause("Ready to go on?", `${name}: ${count(last + 1 - index, "pair")} to go.`);
      const answer = await runTrial(state, index, getReady);
      if (answer === "timeout" && index < last) await pause("Too slow", "Please answer sooner, and guess if you are unsure.");
    }
    first = last + 1;
  }
}

function prepare(state) {
  element("consent-text").textContent = state.consent;
  const pairs = state.blocks.reduce((sum, block) => sum + block.pairs, 0);
  const minutes = Math.ceil((pairs * (state.limit_ms + FIXATION_MS)) / 60000) + 1;
  document.querySelector('[data-fill="minutes"]').textContent = count(minutes, "minute");
  document.querySelector('[data-fill="seconds"]').textContent = count(state.limit_ms / 1000, "second");
  for (const canvas of element("faces").children) Object.assign(canvas, { width: state.width, height: state.height });
}

// Picks up from wherever the server says the participant is, and returns the last screen.
async function takePart() {
  await deliverHeld();
  let state = await request("state");
  prepare(state);
  if (!state.consented) {
    const agrees = (await choose("consent")).id === "agree";
    if (agrees) await request("consent", { scripted: Boolean(navigator.webdriver) });
    state = await request("state"); // another tab may have gone on while this one showed the form
    if (!state.consented) return "declined";
    if (!agrees) await choose("agreed");
    lastAction = -Infinity;
  }
  if (state.next === 0) await choose("instructions");
  await runBlocks(state);
  return "done";
}

for (;;) {
  try {
    showScreen(await takePart());
    break;
  } catch (error) {
    if (error instanceof OutOfTurn) {
      await pause(
        "Your link is open somewhere else",
        "The study went on in another tab or on another device. Please use only one. Your answers from both are kept.",
      );
      continue;
    }
    if (!(error instanceof LinkClosed)) throw error;
    showScreen(error.message);
    break;
  }
}
