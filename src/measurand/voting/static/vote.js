"use strict";

const REFRESH_MS = 5000;
const TIMEOUT_MS = 8000;
// Nobody reads a response sooner, so a vote before then was meant for the last one.
const READING_MS = 600;
const byId = (id) => document.getElementById(id);
const choices = [...document.querySelectorAll("[data-winner]")];
let ballot = null;
let lastVote = null;
let opening = null;

function say(text, isTrouble = false) {
  byId("status").textContent = text;
  byId("status").className = isTrouble ? "trouble" : "";
}

async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(path, request).catch(() => null);
  if (!response) throw new Error("The server does not answer.");
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function allow({ voting = false, goingOn = false, undoing = true } = {}) {
  clearTimeout(opening);
  for (const button of choices) button.disabled = !voting || button.parentNode.hidden;
  byId("next").disabled = !goingOn;
  byId("undo").disabled = !(undoing && lastVote);
}

function textIn(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className, dir: "auto" });
}

// The server formats and sanitises a response, and the page's policy runs no inline script.
const fromServer = (html) => Object.assign(document.createElement("div"), { innerHTML: html });

function drawResponses() {
  for (const side of ["a", "b"]) {
    const turns = ballot[`turns_${side}`] ?? [];
    let parts = turns.flatMap(([user, reply]) => [textIn("p", `User: ${user}`, "user"), fromServer(reply)]);
    if (!turns.length) parts = [fromServer(ballot[side])];
    if (byId("raw").checked) parts = [textIn("pre", ballot[`raw_${side}`])];
    byId(side).replaceChildren(...(side === "b" && "key" in ballot ? [textIn("pre", ballot.key)] : parts));
  }
}

function showProgress(progress) {
  byId("progress").textContent = progress ? `${progress.left} of ${progress.of} left` : "";
}

function show(reply, message) {
  ({ ballot } = reply);
  showProgress(reply.progress);
  byId("ballot").hidden = ballot === null;
  byId("on-one").hidden = !reply.marking;
  byId("on-pairs").hidden = byId("ratings").hidden = reply.marking;
  if (reply.marking) document.title = byId("title").textContent = "Is this response right?";
  allow();
  if (ballot === null) return say(reply.progress ? "That was all of them. Thank you." : "There is nothing left for you to compare. Thank you.");
  byId("prompt").textContent = ballot.prompt;
  [byId("name-a").textContent, byId("name-b").textContent] = reply.marking ? ["The response", "The right answer"] : ["A", "B"];
  drawResponses();
  for (const id of ["prompt", "a", "b"]) byId(id).scrollTop = 0;
  scrollTo(0, 0);
  say(message ?? (reply.marking ? "Does the response give the right answer?" : "The names appear after you vote."));
  opening = setTimeout(() => allow({ voting: true }), READING_MS);
}

async function next() {
  allow({ undoing: false });
  try {
    show(await post("ballot", {}));
  } catch (error) {
    allow({ goingOn: true });
    say(`${error.message} Press Next to try again.`, true);
  }
}

async function vote(winner) {
  allow({ undoing: false });
  say("Saving\u2026");
  try {
    const saved = await post("vote", { ballot: ballot.id, winner });
    lastVote = ballot.id;
    showProgress(saved.progress);
    if ("key" in ballot) return next();
    for (const side of ["a", "b"]) byId(`name-${side}`).textContent = `${side.toUpperCase()}: ${saved[side]}`;
    say(`Saved. A was ${saved.a}, and B was ${saved.b}.`);
    allow({ goingOn: true });
    refresh();
  } catch (error) {
    const isUsed = error.status === 409;
    // An earlier try may have been saved, though its reply was lost.
    if (isUsed) lastVote = ballot.id;
    say(isUsed ? error.message : `${error.message} Your vote may not be saved. It is safe to vote again.`, true);
    allow({ voting: !isUsed, goingOn: isUsed });
  }
}

async function undo() {
  allow({ undoing: false });
  try {
    const reply = await post("undo", { ballot: lastVote });
    lastVote = null;
    show(reply, "Your vote is withdrawn. Vote again.");
    refresh();
  } catch (error) {
    say(`${error.message} Your vote may still stand.`, true);
    allow({ goingOn: true });
  }
}

async function refresh() {
  const response = await fetch("leaderboard", { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  if (!response?.ok) return;
  const { votes, rows, notes } = await response.json();
  const lines = rows.map(({ model, component, rating, low, high, votes }) => {
    const line = document.createElement("tr");
    const interval = low === null ? "" : `${low.toFixed(0)} to ${high.toFixed(0)}`;
    const name = component ? `${model} (group ${component})` : model;
    for (const text of [name, rating?.toFixed(0) ?? "none", interval, votes]) {
      line.insertCell().textContent = text;
    }
    return line;
  });
  byId("board").replaceChildren(...lines);
  byId("notes").textContent = [`Votes so far: ${votes}.`, ...notes].join(" ");
}

// The second click of a double click does nothing.
const onClick = (button, act) => button.addEventListener("click", (event) => event.detail > 1 || act());
for (const button of choices) onClick(button, () => vote(button.dataset.winner));
onClick(byId("next"), next);
onClick(byId("undo"), undo);
byId("raw").addEventListener("change", () => ballot && drawResponses());
document.addEventListener("keydown", (event) => {
  // Copying text, or holding a key down, must not vote.
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const controls = [...document.querySelectorAll("[aria-keyshortcuts]")];
  controls.find((own) => own.getAttribute("aria-keyshortcuts") === event.key.toLowerCase())?.click();
});
next();
refresh();
setInterval(refresh, REFRESH_MS);
