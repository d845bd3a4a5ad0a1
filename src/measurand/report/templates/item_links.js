// Links from estimates and findings to their items. Each holds the labels to filter by.
"use strict";

// The codes of links and findings that are about the rows with one flag.
const FLAG_OF_FINDING = {
  "checks-not-made": "check not made",
  "cut-off": "cut off",
  unreadable: "unreadable",
  "file-scores-differ": "scored otherwise by the file",
  incomplete: "failed",
  missing: "failed",
  wrong: "wrong",
};

function setFilters(link) {
  const by = { ...JSON.parse(link.dataset.by), run: link.closest("[data-run]")?.dataset.run };
  const wanted = { ...by, "failed-name": by.check };
  const flag = FLAG_OF_FINDING[link.dataset.code] ?? "all";
  if (by.check && flag === "all") wanted.variant ??= "baseline";
  for (const list of byId("choices").querySelectorAll("select")) {
    const text = wanted[list.name || list.id];
    const options = [...list.options].slice(1);
    list.selectedIndex = 1 + options.findIndex((option) => text !== undefined && option.textContent === spelledOut(text));
  }
  byId("search").value = "";
  byId("flags").querySelector(`[data-flag="${flag}"]`).checked = true;
}

// A link stays hidden unless it leads to some row. `matching` applies the filters as they are set.
function connectLinks(matching, filter) {
  const failed = new Set([...(byId("failed-name")?.options ?? [])].slice(1).map((option) => option.value));
  for (const link of document.querySelectorAll(".to-items")) {
    const flag = FLAG_OF_FINDING[link.dataset.code];
    const by = JSON.parse(link.dataset.by);
    const isKnown = flag ? byId("flags").querySelector(`[data-flag="${flag}"]`) : failed.has(by.check);
    // No filter selects a group's rows.
    if (!isKnown || Object.keys(by).some((label) => label !== "check" && !CHOICES.includes(label))) continue;
    setFilters(link);
    link.hidden = matching().length === 0;
    link.addEventListener("click", () => {
      setFilters(link);
      filter();
    });
  }
  setFilters(element("a", { "data-by": "{}" }));
}
