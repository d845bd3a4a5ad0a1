// Text as nodes of the page. It never enters as markup.
"use strict";

const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
// One space between words is plain to see. Joiners and marks of direction belong to their script.
const HIDDEN = /((?<!\S) | (?!\S)|[^\S ]|\u200b)/;
const MARKS = { " ": "\u00b7", "\t": "\u2192", "\n": "\u21b5" };

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

function escaped(character) {
  const code = character.charCodeAt(0);
  return (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(code < 256 ? 2 : 4, "0");
}

const spelledOut = (text) => text.replace(CONTROL, escaped);

function shortened(text, most) {
  return text.length > most ? Array.from(text.slice(0, 2 * most)).slice(0, most).join("") + "\u2026" : text;
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child) made.append(typeof child === "string" ? spelledOut(child) : child);
  }
  return made;
}

function visible(text) {
  return text.split(HIDDEN).map((part, index) => {
    if (index % 2 === 0) return part;
    if (MARKS[part]) return element("span", { "data-mark": MARKS[part], class: part === " " ? "space" : "" }, part);
    return element("span", { class: "odd-space", title: escaped(part) }, part);
  });
}

const block = (...parts) => element("pre", { dir: "auto" }, ...parts, element("span", { "data-mark": "\u220e" }));
const isolated = (text) => element("bdi", {}, text);
const plural = (number, noun) => `${counted(number)} ${noun}${number === 1 ? "" : "s"}`;

// In any letter case and spacing, with accents composed or not.
function patternOf(query) {
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const either = (one) => (one === one.normalize("NFD") ? literal(one) : `(?:${one}|${literal(one.normalize("NFD"))})`);
  const words = query.normalize("NFC").split(/\s+/).map((word) => Array.from(word, either).join(""));
  return new RegExp(words.join("\\s+"), "iu");
}

function markHits(root, pattern) {
  if (!pattern) return;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  const splitter = new RegExp(`(${pattern.source})`, "iu");
  for (const node of nodes.filter((own) => pattern.test(own.data) && !own.parentNode.closest("math, .hit"))) {
    const parts = node.data.split(splitter);
    node.replaceWith(...parts.map((part, index) => (index % 2 ? element("mark", { class: "hit" }, part) : part)));
  }
}
