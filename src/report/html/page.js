// Fills the page, and follows the user's choice. The address bar holds that: `#0x401000` or `#finding-2`.

const ROWS_AT_ONCE = 100;

function bar(parts, format) {
  const total = sum(Object.values(parts));
  const tones = KINDS.filter((tone) => parts[tone] > 0);
  return element("div", "bar", ...tones.map((tone) => {
    const piece = element("span", tone);
    piece.style.flex = `${(100 * parts[tone]) / total} 0 0`;
    piece.title = `${KIND_NAMES[tone] ?? tone}: ${format(parts[tone])}`;
    return piece;
  }));
}

function showOverview() {
  const { summary } = data;
  document.title = `${data.file} · boltlite`;
  byId("file").textContent = data.file;
  byId("provenance").textContent = `${data.provenance}; ${percent(summary.analyzed_bytes / summary.code_bytes)} of the code analysed`;
  byId("summary").append(...Object.entries({
    functions: summary.main.count + summary.plt.count,
    fragments: summary.cold.count + summary.warm.count + summary.part.count,
    "split families": summary.split_families,
    instructions: summary.instructions,
    blocks: summary.blocks,
    "jump tables": summary.jump_tables,
    "landing pads": summary.landing_pads,
    "unresolved jumps": summary.unresolved_jumps,
  }).map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", number(value)))));
  if (data.filter === null) return;
  byId("filter").hidden = false;
  byId("filter").append("This page is filtered: it lists only the family of ", element("code", "", shorten(data.filter, 120)),
    " and those that it is tangled with. The totals are those of the whole file.");
}

function showChart() {
  const { summary, profile } = data;
  const split = { main: data.split_main_bytes, warm: summary.warm.bytes, cold: summary.cold.bytes, part: summary.part.bytes };
  const all = { ...split, unsplit: summary.main.bytes - split.main, original: summary.original.bytes, plt: summary.plt.bytes };
  const addRow = (name, parts, format, total) => byId("chart").append(element("span", "quiet", name), bar(parts, format), element("span", "", total));
  addRow("all code", all, bytes, bytes(sum(Object.values(all))));
  addRow("split code", split, bytes, bytes(sum(Object.values(split))));
  if (profile) {
    const { execution } = profile;
    addRow("execution", { ...execution, main: execution.main - execution.unsplit }, percent, `${percent(execution.cold)} cold`);
  }
  const keys = Object.entries(all).filter(([tone, size]) => size > 0 || ["main", "warm", "cold"].includes(tone));
  byId("chart").append(element("div", "legend",
    ...keys.map(([tone, size]) => element("span", tone, `${KIND_NAMES[tone] ?? tone} ${bytes(size)}`)),
    profile ? link("#profile", "Was it split well?") : ""));
}

// The family or the finding that the detail shows.
let picked;

// Each list is one stop for Tab, at its picked or first row. The arrows move within it.
function markPicked() {
  for (const list of document.querySelectorAll(".list")) {
    const rows = [...list.children];
    const stop = rows.find((row) => row === document.activeElement) ?? rows.find((row) => row.item === picked) ?? rows[0];
    for (const row of rows) {
      row.tabIndex = row === stop ? 0 : -1;
      if (row.item === picked) row.setAttribute("aria-current", "true");
      else row.removeAttribute("aria-current");
    }
  }
}

function row(item, hash, title, ...children) {
  return Object.assign(element("a", "row", ...children), { item, href: hash, title });
}

// Rows are made as they scroll into view, which keeps a list of any length quick.
function fillList(list, items, makeRow) {
  list.addRows = () => {
    list.append(...items.slice(list.children.length, list.children.length + ROWS_AT_ONCE).map(makeRow));
    markPicked();
  };
  list.replaceChildren();
  list.scrollTop = 0;
  list.onscroll = () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && list.addRows();
  list.addRows();
}

const pathOf = (text) => element("code", "path", element("bdi", "", text));

function showFindings() {
  const here = data.filter === null ? "" : ` in the file; ${number(data.findings.length)} listed here`;
  byId("finding-count").textContent = data.finding_counts + here;
  byId("finding-count").title = "`boltlite analyze --notes` lists the notes";
  fillList(byId("findings"), data.findings, (finding) => row(finding, finding.hash, finding.message, level(finding),
    element("code", "", finding.nodes.map((node) => shorten(node.label, 60)).join(" → ") || finding.message)));
}

// Each has its name, a family's figure, and how that is written. The largest figure comes first.
const ORDERS = {
  ...(data.profile && {
    execution: ["busiest", (family) => family.share, percent],
    "cold-execution": ["busiest cold", (family) => family.shares.cold ?? 0, percent],
    idle: ["most idle", (family) => family.idle, bytes],
    crossings: ["most crossings", (family) => family.crossed, (count) => count.toLocaleString("en", { notation: "compact" })],
  }),
  size: ["largest", (family) => family.size, bytes],
  cold: ["most cold", (family) => family.bytes.cold ?? 0, bytes],
  parts: ["most parts", (family) => family.nodes.length, (count) => counted(count, "part")],
  address: ["address", (family) => family.size, bytes],
};

// For each path, the start of the name that all of its families share: a template has thousands.
const sharedStarts = new Map();
for (const { path, name } of families) {
  const shared = sharedStarts.get(path) ?? { name, length: name.length, count: 0 };
  if (shared.count++ > 0) {
    let length = 0;
    while (length < shared.length && name[length] === shared.name[length]) length++;
    shared.length = length;
  }
  sharedStarts.set(path, shared);
}

// What tells a family from the others of its path.
function distinction({ path, name }) {
  const { length, count } = sharedStarts.get(path);
  const afterPath = name.includes(path) ? name.indexOf(path) + path.length : 0;
  const start = count > 1 ? Math.max(...[..."<( "].map((it) => name.lastIndexOf(it, length - 1))) + 1 : afterPath;
  return start === 0 ? name : start < name.length ? `…${name.slice(start)}` : "";
}

function familyRow({ node, address }, [, figureOf, format]) {
  const { family } = node;
  const figure = element("span", data.profile ? "figure heat" : "figure quiet", format(figureOf(family)));
  if (data.profile) figure.style.setProperty("--heat", heat(family.share));
  const hash = address === undefined ? node.address : `0x${address.toString(16)}`;
  return row(family, `#${hash}`, family.name, pathOf(node.label),
    element("code", "rest quiet", `${hash} ${distinction(family).slice(0, 200)}`),
    format === percent ? bar(family.shares, percent) : bar(family.bytes, bytes), figure);
}

function showFamilies() {
  const [query, key] = [byId("search").value.trim(), byId("order").value];
  const { matches, isAddress } = query ? findParts(query) : { matches: families.map((it) => ({ node: it.main, fit: 0 })) };
  const figureOf = key === "address" ? () => 0 : ORDERS[key][1];
  matches.sort((a, b) => b.fit - a.fit || figureOf(b.node.family) - figureOf(a.node.family));
  byId("family-count").textContent = (query ? `${number(matches.length)} of ` : "") + number(families.length);
  byId("no-match").hidden = !query || matches.length > 0;
  byId("no-match").replaceChildren(...(byId("no-match").hidden ? [] : whyNoMatch(isAddress)));
  fillList(byId("families"), matches, (match) => familyRow(match, ORDERS[key]));
}

// With nothing picked the page always shows the same, whatever the lists hold by then.
function startingChoice() {
  if (data.filter !== null) return data.findings[0]?.hash ?? `#${data.filtered_address}`;
  return data.profile ? "" : data.findings[0]?.hash ?? "";
}

function detailOf(choice) {
  const finding = data.findings.find((it) => it.hash === choice);
  if (finding) return [finding, findingDetail(finding)];
  const address = /^#0x[0-9a-f]+$/i.test(choice) ? BigInt(choice.slice(1)) : undefined;
  const node = address === undefined ? undefined : nodeAt(address);
  if (node) return [node.family, familyDetail(node, address)];
  if (address !== undefined) return [undefined, [element("p", "quiet", ...whyNoMatch(true))]];
  if (data.profile) return [undefined, profileDetail(data.profile)];
  return [undefined, hint(families.length > 0 ? "Pick a family or a finding." : "No function in this file is split.")];
}

const redraw = () => byId("detail").querySelector(".drawing")?.draw();

function backToList() {
  (document.querySelector(".row[aria-current]") ?? byId("search")).focus();
}

function showDetail() {
  const [item, parts] = detailOf(location.hash || startingChoice());
  const back = Object.assign(element("button", "", "↑ Back to the list"), { id: "back", onclick: backToList });
  byId("detail").replaceChildren(back, ...parts);
  byId("detail").scrollTop = 0;
  picked = item;
  redraw();
  markPicked();
}

// In a narrow window the detail lies below the lists.
function revealDetail() {
  byId("detail").focus({ preventScroll: true });
  if (byId("back").offsetParent) byId("detail").scrollIntoView();
}

function onSearchKey(event) {
  const first = byId("families").firstElementChild;
  if (!first || event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Enter") first.click();
  else first.focus();
}

function onListKey(event) {
  const [list, from] = [event.currentTarget, event.target];
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity }[event.key];
  if (steps === undefined) return;
  event.preventDefault();
  const position = [...list.children].indexOf(from) + steps;
  if (position >= list.children.length) list.addRows();
  const leaves = event.key === "ArrowUp" && position < 0 && list.id === "families";
  (leaves ? byId("search") : list.children[Math.max(0, Math.min(position, list.children.length - 1))])?.focus();
  markPicked();
}

function onPageKey(event) {
  if (event.target === byId("search") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && byId("detail").contains(event.target)) backToList();
  else if (event.key === "/" || event.key === "Escape") byId("search").focus();
  else return;
  event.preventDefault();
}

byId("order").append(...Object.entries(ORDERS).map(([key, [name]]) => new Option(name, key)));
showOverview();
showChart();
showFindings();
showFamilies();
showDetail();
if (location.hash) revealDetail();
byId("search").addEventListener("input", showFamilies);
byId("search").addEventListener("keydown", onSearchKey);
byId("order").addEventListener("change", showFamilies);
for (const list of document.querySelectorAll(".list")) list.addEventListener("keydown", onListKey);
addEventListener("keydown", onPageKey);
addEventListener("resize", redraw);
addEventListener("hashchange", () => {
  showDetail();
  if (location.hash) revealDetail();
  else if (byId("back").offsetParent) byId("search").scrollIntoView({ block: "center" });
});
// Picking again what is picked changes no address.
addEventListener("click", (event) => event.target.closest(".row")?.hash === location.hash && revealDetail());
