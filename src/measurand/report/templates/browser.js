// The item browser. What it shows is `view`, which is also the page's address.
"use strict";

const PAGE = 20;
const USUAL_FLAGS = ["mismatched", "flipped", "refused", "unreadable"];
let observations = null;
let view = {};
let shown = [];

function addressOf(own) {
  return "#items?" + new URLSearchParams(Object.entries(own).filter(([, value]) => value !== undefined && value !== ""));
}

function addControls() {
  const { columns, flags, flag_names } = observations.data;
  const varied = [...CHOICES, "certainty"].filter((name) => columns[name].values.length > 1);
  const failed = (field) => [...new Set(observations.failedChecks().flat().map((result) => result[field]))].filter(Boolean).sort();
  const lists = [...varied.map((name) => [name, name, columns[name].values]), ["check", "failed check", failed("name")], ["cause", "cause", failed("cause")]];
  for (const [name, title, values] of lists.filter(([, , own]) => own.length)) {
    const options = values.map((value) => element("option", { value }, value));
    byId("choices").append(element("label", {}, title, element("select", { name }, element("option", { value: "" }, "all"), options)));
  }
  const present = flags.reduce((all, own) => all | own, 0);
  for (const name of ["", ...flag_names.filter((own, bit) => present & (1 << bit) || USUAL_FLAGS.includes(own))]) {
    const radio = element("input", { type: "radio", name: "flag", value: name });
    byId("flags").append(element("label", {}, radio, ` ${name || "all"} `, element("span", { class: "quiet" })));
  }
}

function drawList() {
  const { columns } = observations.data;
  const matching = observations.matching(view);
  const { pattern, isId } = observations.search(view.q ?? "");
  for (const radio of byId("flags").querySelectorAll("input")) {
    const own = observations.flagged(matching, radio.value);
    const items = observations.countItems(own);
    radio.checked = radio.value === (view.flag ?? "");
    radio.parentNode.lastChild.textContent = `(${counted(own.length)}${items < own.length ? ` in ${plural(items, "item")}` : ""})`;
  }
  shown = observations.flagged(matching, view.flag);
  const first = Math.max(0, Number(view.from) || 0);
  const page = shown.slice(first, first + PAGE);
  const isToldByRun = (name) => name === "model" && columns.run.values.length >= columns.model.values.length;
  const varied = CHOICES.filter((name) => columns[name].values.length > 1 && name !== "factor" && !isToldByRun(name));
  byId("rows").replaceChildren(...page.map((index) => entry(index, varied, pattern)));
  byId("count").textContent = page.length
    ? `${counted(first + 1)} to ${counted(first + page.length)} of ${counted(shown.length)} observations`
    : "No observation matches.";
  const everyGroup = element("a", { href: addressOf({ ...view, group: undefined, from: undefined }) }, "Show every group");
  const hints = [isId && "That is an id. Put it in quotes to search the text. ", view.group && [`Only ${view.group}. `, everyGroup]];
  byId("hint").replaceChildren(element("span", {}, ...hints));
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= shown.length;
  byId("export").disabled = shown.length === 0;
}

function change(changes) {
  view = Object.fromEntries(Object.entries({ ...view, ...changes }).filter(([, value]) => value));
  history.replaceState(null, "", addressOf(view));
  drawList();
}

// The links to the page's sections leave the view as it is.
async function followAddress() {
  if (!location.hash.startsWith("#items?")) return;
  view = Object.fromEntries(new URLSearchParams(location.hash.slice("#items?".length)));
  byId("search").value = view.q ?? "";
  for (const list of byId("choices").querySelectorAll("select")) list.value = view[list.name] ?? "";
  drawList();
  const isOfItem = view.item in observations.data.units;
  byId("item").replaceChildren(...(isOfItem ? await itemView(Number(view.item)) : []));
  [byId("item").hidden, byId("list").hidden] = [!isOfItem, isOfItem];
  byId(isOfItem ? "item" : "rows").focus({ preventScroll: true });
  byId("items").scrollIntoView();
}

function turn(step) {
  change({ from: (Number(view.from) || 0) + step });
  byId("rows").focus({ preventScroll: true });
  byId("count").scrollIntoView({ block: "nearest" });
}

function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const lines = [...byId("rows").querySelectorAll(".row > summary")];
  if (!step || !(event.target === byId("rows") || lines.includes(event.target))) return;
  const following = lines[lines.indexOf(event.target) + step];
  if (following) event.preventDefault();
  following?.focus();
}

async function main() {
  const [rows, prompts] = byId("data").textContent.split(".");
  observations = new Observations(await unpack(rows), prompts);
  addControls();
  byId("left-out").textContent = observations.data.notes.join(" ");
  byId("controls").addEventListener("input", ({ target }) => {
    change({ [target.name]: target.name === "q" ? target.value.trim() : target.value, from: 0 });
  });
  byId("previous").addEventListener("click", () => turn(-PAGE));
  byId("next").addEventListener("click", () => turn(PAGE));
  byId("export").addEventListener("click", () => saveCsv(shown));
  byId("rows").addEventListener("keydown", moveFocus);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    byId("search").focus();
  });
  addEventListener("hashchange", followAddress);
  connectLinks();
  if (location.hash.startsWith("#items?")) await followAddress();
  else drawList();
}

main().catch((error) => {
  byId("count").textContent = `The items could not be shown (${error}). They are in observations.parquet.`;
});
