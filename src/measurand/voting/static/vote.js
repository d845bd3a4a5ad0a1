"use strict";

const REFRESH_MS = 5000;
const byId = (id) => document.getElementById(id);
const choices = [...document.querySelectorAll("[data-winner]")];
let ballot = null;

const say = (text) => (byId("status").textContent = text);

async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function allow(voting, goingOn) {
  for (const button of choices) button.disabled = !voting;
  byId("next").hidden = !goingOn;
}

async function next() {
  allow(false, false);
  try {
    ({ ballot } = await post("ballot", {}));
  } catch (error) {
    allow(false, true);
    return say(`No comparison came: ${error.message}`);
  }
  byId("ballot").hidden = ballot === null;
  if (ballot === null) return say("There is nothing left for you to compare. Thank you.");
  byId("prompt").textContent = ballot.prompt;
  for (const side of ["a", "b"]) {
    byId(`name-${side}`).textContent = side.toUpperCase();
    // The server renders markdown with HTML off, and the page's policy runs no inline script.
    byId(side).innerHTML = ballot[side];
    byId(side).scrollTop = 0;
  }
  allow(true, false);
  scrollTo(0, 0);
  say("The names appear after you vote.");
}

async function vote(winner) {
  allow(false, false);
  try {
    const names = await post("vote", { ballot: ballot.id, winner });
    for (const side of ["a", "b"]) {
      byId(`name-${side}`).textContent = `${side.toUpperCase()}: ${names[side]}`;
    }
    say(`Saved. A was ${names.a}, and B was ${names.b}.`);
    allow(false, true);
    refresh();
  } catch (error) {
    const used = error.status === 409;
    say(used ? error.message : `Your vote may not be saved. Try again. (${error.message})`);
    allow(!used, used);
  }
}

async function refresh() {
  const response = await fetch("leaderboard").catch(() => null);
  if (!response?.ok) return;
  const { votes, rows, notes } = await response.json();
  const lines = rows.map(({ model, component, rating, low, high, votes }) => {
    const line = document.createElement("tr");
    const interval = low === null ? "" : `${low.toFixed(0)} to ${high.toFixed(0)}`;
    const name = component ? `${model} (group ${component})` : model;
    for (const text of [name, rating?.toFixed(0) ?? "none yet", interval, votes]) {
      line.insertCell().textContent = text;
    }
    return line;
  });
  byId("board").replaceChildren(...lines);
  byId("notes").textContent = [`Votes so far: ${votes}.`, ...notes].join(" ");
}

for (const button of choices) button.addEventListener("click", () => vote(button.dataset.winner));
byId("next").addEventListener("click", next);
document.addEventListener("keydown", (event) => {
  // Copying text, or holding a key down, must not vote.
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const button = [...choices, byId("next")].find(
    (own) => own.getAttribute("aria-keyshortcuts") === event.key.toLowerCase(),
  );
  if (button && !button.hidden) button.click();
});
next();
refresh();
setInterval(refresh, REFRESH_MS);
