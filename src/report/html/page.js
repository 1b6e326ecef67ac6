// Fills the page from its data. The address bar holds the choice: `#0x401000` or `#finding-2`.

const ROWS_AT_ONCE = 100;
const MOST_NODES = 40;
const MOST_EDGES = 400;
const TONES = ["hot", "warm", "cold", "part"];

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

// Children that are strings become text nodes, so no name is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(value || 1) / 10));
  return power ? `${(value / 1024 ** power).toFixed(1)} ${" KMG"[power]}iB` : `${value} B`;
}

const data = JSON.parse(byId("data").textContent);
const families = data.families.map(([name, symbol]) =>
  ({ name, symbol, nodes: [], edges: [], size: 0, bytes: { hot: 0, warm: 0, cold: 0, part: 0 } }));
const nodes = data.nodes.map(([position, isSuffix, text, kind, address, size]) => {
  const family = families[position];
  const node = { family, name: isSuffix ? family.name + text : text, kind, address, size, parents: [] };
  if (isSuffix && text === "") family.main = node;
  family.nodes.push(node);
  family.size += size;
  family.bytes[TONES.includes(kind) ? kind : "hot"] += size;
  return node;
});
for (const [from, to, connection, count, isUnrelated, evidence] of data.edges) {
  const edge = { from: nodes[from], to: nodes[to], connection, count, isUnrelated, evidence };
  edge.from.family.edges.push(edge);
  if (isUnrelated) edge.to.family.edges.push(edge);
  if (connection === "parent") edge.from.parents.push(edge);
}

function nodeAt(text) {
  if (!/^0x[0-9a-f]+$/i.test(text)) return undefined;
  const address = BigInt(text);
  return nodes.find((node) => address >= BigInt(node.address) && address - BigInt(node.address) < node.size);
}

function bar(parts) {
  const total = sum(Object.values(parts));
  const pieces = Object.entries(parts).filter(([, size]) => size > 0).map(([tone, size]) => {
    const piece = element("span", tone);
    piece.style.flex = `${(100 * size) / total} 0 0`;
    piece.title = `${tone}: ${bytes(size)}, ${((100 * size) / total).toFixed(1)}%`;
    return piece;
  });
  return element("div", "bar", ...pieces);
}

function showOverview() {
  const { summary } = data;
  document.title = `${data.file} · boltlite`;
  byId("file").textContent = data.file;
  byId("provenance").textContent = data.provenance;
  byId("summary").append(...Object.entries({
    functions: summary.main.count + summary.plt.count + summary.original.count,
    fragments: summary.cold.count + summary.warm.count + summary.part.count,
    "split families": summary.split_families,
    instructions: summary.instructions,
    blocks: summary.blocks,
    "jump tables": summary.jump_tables,
    "landing pads": summary.landing_pads,
    "unresolved jumps": summary.unresolved_jumps,
  }).map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", number(value)))));

  const split = { hot: data.hot_bytes, warm: summary.warm.bytes, cold: summary.cold.bytes, part: summary.part.bytes };
  const all = { ...split, unsplit: summary.main.bytes - data.hot_bytes };
  for (const [name, parts] of [["all code", all], ["split code", split]]) {
    const total = bytes(sum(Object.values(parts)));
    byId("chart").append(element("span", "quiet", name), bar(parts), element("span", "", total));
  }
  const names = { part: "block sections", unsplit: "not split" };
  const keys = Object.entries(all).filter(([tone, size]) => size > 0 || tone !== "part");
  byId("chart").append(element("div", "legend",
    ...keys.map(([tone, size]) => element("span", tone, `${names[tone] ?? tone} ${bytes(size)}`))));
}

let picked = "";

function markPicked() {
  for (const row of document.querySelectorAll(".row")) {
    if (row.hash === picked) row.setAttribute("aria-current", "true");
    else row.removeAttribute("aria-current");
  }
}

function row(hash, title, ...children) {
  return Object.assign(element("a", "row", ...children), { href: hash, title });
}

// Rows are made as they scroll into view, which keeps a list of any length quick.
function fillList(list, items, makeRow) {
  const addRows = () => {
    const first = list.children.length;
    list.append(...items.slice(first, first + ROWS_AT_ONCE).map((item, index) => makeRow(item, first + index)));
    markPicked();
  };
  list.replaceChildren();
  list.scrollTop = 0;
  list.onscroll = () => list.scrollTop + 2 * list.clientHeight > list.scrollHeight && addRows();
  addRows();
}

const level = (finding) => element("code", `level ${finding.severity}`, `${finding.severity}[${finding.code}]`);

function showFindings() {
  const count = (severity) => counted(data.findings.filter((it) => it.severity === severity).length, severity);
  byId("finding-count").textContent = `${count("error")}, ${count("warning")}, ${counted(data.notes, "note")}`;
  byId("finding-count").title = "`boltlite analyze --notes` lists the notes";
  fillList(byId("findings"), data.findings, (finding, index) => {
    const names = [...new Set(finding.nodes)].map((node) => nodes[node].name);
    return row(`#finding-${index + 1}`, finding.message, level(finding), element("code", "", names.join(" → ")));
  });
}

const ORDERS = {
  size: (a, b) => b.size - a.size,
  cold: (a, b) => b.bytes.cold - a.bytes.cold,
  parts: (a, b) => b.nodes.length - a.nodes.length,
  address: () => 0,
};

function showFamilies() {
  const query = byId("search").value.trim().toLowerCase();
  const [words, holder] = [query.split(/\s+/), nodeAt(query)?.family];
  const fits = (family) => {
    family.searched ??= [family.symbol, ...family.nodes.map((node) => node.name)].join("\n").toLowerCase();
    return family === holder || words.every((word) => family.searched.includes(word));
  };
  const found = (query ? families.filter(fits) : [...families]).sort(ORDERS[byId("order").value]);
  byId("family-count").textContent = (query ? `${number(found.length)} of ` : "") + number(families.length);
  fillList(byId("families"), found, (family) => row(`#${family.main.address}`, family.name,
    element("code", "", family.name), bar(family.bytes), element("span", "quiet", bytes(family.size))));
}

// The graph of some families. If it is too large, the `wanted` nodes and the main parts come first.
function graphOf(shown, wanted) {
  const all = shown.flatMap((family) => family.nodes);
  const kept = new Set([...new Set([...wanted, ...shown.map((family) => family.main), ...all])].slice(0, MOST_NODES));
  const rank = (node) => (TONES.includes(node.kind) ? TONES.indexOf(node.kind) : 0);
  const clusters = shown
    .map((family) => family.nodes.filter((node) => kept.has(node)).sort((a, b) => rank(a) - rank(b)))
    .filter((cluster) => cluster.length > 0);
  const edges = [...new Set(shown.flatMap((family) => family.edges))]
    .filter((edge) => kept.has(edge.from) && kept.has(edge.to))
    .sort((a, b) => b.isUnrelated - a.isUnrelated);
  const keys = [...new Set(edges.map((edge) => (edge.isUnrelated ? "unrelated" : edge.connection)))].sort();
  const parts = [
    element("div", "", drawGraph(clusters, edges.slice(0, MOST_EDGES))),
    element("div", "legend", ...keys.map((key) => element("span", key, key))),
  ];
  if (kept.size < all.length || edges.length > MOST_EDGES) {
    parts.push(element("p", "quiet", `This draws ${kept.size} of ${counted(all.length, "part")}, and at most ` +
      `${MOST_EDGES} edges. \`boltlite graph --function\` writes the whole graph.`));
  }
  return { parts, drawn: clusters.flat() };
}

function tableOf(members) {
  const heading = ["part", "address", "size", "name", "evidence for its parent"];
  const evidence = (node) => [...new Set(node.parents.map((edge) => edge.evidence))].join("; ") +
    (node.parents.length > 1 ? ` (${node.parents.length} parents)` : "");
  return element("table", "",
    element("tr", "", ...heading.map((name) => element("th", "", name))),
    ...members.map((node) => element("tr", "",
      element("td", `kind ${node.kind}`, node.kind),
      element("td", "", element("code", "", node.address)),
      element("td", "", bytes(node.size)),
      element("td", "", Object.assign(element("code", "", shorten(node.name, NAME_LENGTH)), { title: node.name })),
      element("td", "evidence", evidence(node)))));
}

const nextStep = (node) => element("p", "quiet", "For the code: ", element("code", "", `boltlite show BIN ${node.address}`));

function familyDetail(node) {
  const { family } = node;
  const strangers = family.edges.filter((edge) => edge.isUnrelated).flatMap((edge) => [edge.from, edge.to]);
  const { parts, drawn } = graphOf([...new Set([family, ...strangers.map((it) => it.family)])], [node, ...strangers]);
  return [element("h3", "", family.name), ...parts, tableOf(drawn.filter((it) => it.family === family)), nextStep(node)];
}

function findingDetail(finding) {
  const involved = finding.nodes.map((index) => nodes[index]);
  const { parts } = graphOf([...new Set(involved.map((node) => node.family))], involved);
  const width = Math.max(...finding.excerpts.map(([, instruction]) => instruction.length));
  const lines = [
    `--> ${finding.source ? `${finding.source}, ` : ""}${finding.place}\n`,
    ...finding.excerpts.flatMap(([address, instruction, label]) =>
      [`${address} | ${instruction.padEnd(width)}  `, element("span", `level ${finding.severity}`, `${label}\n`)]),
    ...finding.notes.flatMap((note) => [element("b", "", "note"), `: ${note}\n`]),
    element("b", "", "help"), `: ${finding.help}`,
  ];
  return [element("h3", "", level(finding), element("br", ""), finding.message), ...parts, element("pre", "", ...lines), nextStep(involved[0])];
}

function showDetail() {
  const choice = (location.hash || document.querySelector(".row")?.hash || "#").slice(1);
  const [finding, node] = [data.findings[choice.match(/^finding-(\d+)$/)?.[1] - 1], nodeAt(choice)];
  const nothing = families.length ? "Pick a family or a finding." : "No function in this file is split.";
  const parts = finding ? findingDetail(finding) : node ? familyDetail(node) : [element("p", "quiet", nothing)];
  byId("detail").replaceChildren(...parts);
  byId("detail").scrollTop = 0;
  picked = `#${node ? node.family.main.address : choice}`;
  markPicked();
}

showOverview();
showFindings();
showFamilies();
showDetail();
byId("search").addEventListener("input", showFamilies);
byId("order").addEventListener("change", showFamilies);
addEventListener("hashchange", showDetail);
