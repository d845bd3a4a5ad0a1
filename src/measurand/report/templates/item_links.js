// Links from findings, cells and charts to their items. Each has the labels of its estimate.
"use strict";

// By the code of a finding or the name of an estimate, the flag of the rows that it is about.
const FLAG_OF = {
  "checks-not-made": "check not made",
  "cut-off": "cut off",
  cut_off_rate: "cut off",
  unreadable: "unreadable",
  unreadable_rate: "unreadable",
  refusal_rate: "refused",
  "file-scores-differ": "scored otherwise by the file",
  incomplete: "failed",
  missing: "failed",
  wrong: "wrong",
  "readout-mismatch": "mismatched",
  mismatch_rate: "mismatched",
  difference: "changed",
  "not-reproduced": "changed",
  luck: "flipped",
  flip_rate: "flipped",
  accuracy_change: "flipped",
};
const FACTOR_OF = { "order-bias": "order", "label-bias": "labels", "position-bias": "labels" };
// These split an estimate, and not the rows behind it.
const OTHER_LABELS = ["against", "method", "label", "position", "option", "source", "budget", "judge", "folder"];

// Null if some label names nothing that these rows have.
function viewOf(by, code, run) {
  const { columns } = observations.data;
  const has = (name, value) => columns[name].values.includes(value);
  const made = has("run", run) ? { run } : {};
  for (const [label, value] of Object.entries(by)) {
    const name = label === "model" && !has(label, value) ? "run" : label;
    const group = `${label.replace(/^group_/, "")}=${value}`;
    if (OTHER_LABELS.includes(label) || value === "all tasks" || (label === "run" && code === "difference")) continue;
    if (label === "check" || label === "cause") made[label] = value;
    else if ([...CHOICES, "certainty"].includes(name) && has(name, value)) made[name] = value;
    else if (label === "question" && has("item", value)) made.q = value;
    else if ((observations.groupNames ??= new Set(observations.groups().flat())).has(group)) made.group = group;
    else return null;
  }
  const stem = code.replace(/-sensitivity$/, "");
  const factor = [FACTOR_OF[code], ...(stem === code ? [] : [stem, `${stem}s`])].find((name) => has("factor", name));
  // A model that holds to its label has changed its answer.
  const flag = factor ? "flipped" : FLAG_OF[code];
  if (factor) made.factor = factor;
  if (flag) made.flag = flag;
  if (flag && made.check) delete made.check;
  const isOfBaseline = !made.variant && !made.factor && !("label" in by) && (!flag || code.endsWith("_rate")) && flag !== "flipped";
  if (isOfBaseline && has("variant", "baseline")) made.variant = "baseline";
  return made;
}

function connectLinks() {
  const viewFor = (link, [by, code]) => viewOf(by, code, link.closest("[data-run]")?.dataset.run);
  const sought = (link) => viewFor(link, [JSON.parse(link.dataset.by), link.dataset.code]);
  const leadsToRows = new Map();
  // A finding's link stays hidden unless it leads to some row.
  for (const link of document.querySelectorAll(".to-items")) {
    const own = sought(link);
    if (!own) continue;
    link.href = addressOf(own);
    if (!leadsToRows.has(link.href)) leadsToRows.set(link.href, observations.flagged(observations.matching(own), own.flag).length > 0);
    link.hidden = !leadsToRows.get(link.href);
  }
  for (const link of document.querySelectorAll("a.cell")) {
    const own = link.dataset.by !== "{}" && sought(link);
    if (own) link.href = addressOf(own);
  }
  for (const link of document.querySelectorAll("svg a")) {
    const own = viewFor(link, JSON.parse(decodeURIComponent(link.href.baseVal.slice(1))));
    link.removeAttribute("target");
    // The tables have the same links for the keyboard.
    link.setAttribute("tabindex", -1);
    if (own) link.href.baseVal = addressOf(own);
    else link.replaceWith(...link.childNodes);
  }
}
