// What the pane beside the lists shows: a family, a finding, or where to start.

const MAX_NODES = 40;
const MAX_EDGES = 400;
const MAX_INLINE = 240;
const MAX_LEADING = 8;

// A long text must not push the drawing off the screen.
function folded(text) {
  if (text.length <= MAX_INLINE) return text;
  return element("details", "", element("summary", "", shorten(text, MAX_INLINE / 2)), element("div", "whole", text));
}

// The graph of some families. If it is too large, the `wanted` nodes, the main parts and the busiest come first.
function graphOf(shown, wanted, marked) {
  const all = shown.flatMap((family) => family.nodes).sort((a, b) => b.share - a.share);
  const kept = new Set([...new Set([...wanted, ...shown.map((family) => family.main), ...all])].slice(0, MAX_NODES));
  const clusters = shown
    .map((family) => family.nodes.filter((node) => kept.has(node)).sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind)))
    .filter((cluster) => cluster.length > 0);
  const edges = [...new Set(shown.flatMap((family) => family.edges))]
    .filter((edge) => kept.has(edge.from) && kept.has(edge.to))
    .sort((a, b) => b.isUnrelated - a.isUnrelated || (b.taken ?? 0) - (a.taken ?? 0));
  const keys = [...new Set(edges.map((edge) => (edge.isUnrelated ? "unrelated" : edge.connection)))].sort();
  const frame = element("div", "drawing");
  frame.draw = () => frame.replaceChildren(drawGraph(clusters, edges.slice(0, MAX_EDGES), frame.clientWidth, marked));
  const parts = [frame, element("div", "legend", ...keys.map((key) => element("span", key, key)))];
  if (kept.size < all.length || edges.length > MAX_EDGES) {
    parts.push(element("p", "quiet", `This draws ${kept.size} of ${counted(all.length, "part")}, and at most ` +
      `${MAX_EDGES} edges. \`boltlite graph --function\` writes the whole graph.`));
  }
  return { parts, drawn: clusters.flat() };
}

// In a narrow pane each row becomes a list, and its cells take their column's name.
function table(columns, items, isMarked = () => false) {
  const cell = (item, [name, className, content]) => {
    const made = element("td", typeof className === "string" ? className : className(item), content(item));
    if (made.textContent !== "" && name !== "name") made.dataset.column = name;
    return made;
  };
  const row = (item) => {
    const made = element("tr", "", ...columns.map((column) => cell(item, column)));
    if (isMarked(item)) made.setAttribute("aria-current", "true");
    return made;
  };
  const heading = element("tr", "columns", ...columns.map(([name]) => element("th", "", name)));
  return element("table", "", heading, ...items.map(row));
}

const nameOf = (node) => Object.assign(link(`#${node.address}`, element("code", "", shorten(node.label, 80))), { title: node.name, tabIndex: -1 });

function partsTable(members, marked) {
  const evidence = (node) => [...new Set(node.parents.map((edge) => edge.evidence))].join("; ") +
    (node.parents.length > 1 ? ` (${node.parents.length} parents)` : "");
  const counts = [
    ["execution", "", (node) => percent(node.share)],
    ["entered", "", (node) => number(node.entries)],
    ["never ran", "", (node) => bytes(node.share > 0 ? node.idle : node.size)],
  ];
  return table([
    ["part", (node) => `kind ${node.kind}`, (node) => node.kind],
    ["address", "", (node) => element("code", "", node.address)],
    ["size", "", (node) => bytes(node.size)],
    ...(data.profile ? counts : []),
    ["name", "wraps", nameOf],
    ["evidence for its parent", "wraps", evidence],
  ], members, (node) => node === marked);
}

const nextStep = (node) => element("p", "quiet", "For the code: ", element("code", "", `boltlite show BIN ${node.address}`));

function familyDetail(node, address) {
  const { family } = node;
  const strangers = family.edges.filter((edge) => edge.isUnrelated).flatMap((edge) => [edge.from, edge.to]);
  const { parts, drawn } = graphOf([...new Set([family, ...strangers.map((it) => it.family)])], [node, ...strangers], node);
  const offset = address - BigInt(node.address);
  const place = `0x${address.toString(16)} is ${shorten(node.label, 80)}+0x${offset.toString(16)}`;
  const findings = family.findings.map((it) => element("li", "", link(it.hash, level(it)), " ", shorten(it.message, MAX_INLINE / 2)));
  return [
    element("h3", "", folded(family.name)),
    offset > 0 ? element("p", "quiet place", element("code", "", place)) : "",
    findings.length > 0 ? element("ul", "own-findings", ...findings) : "",
    ...parts,
    partsTable(drawn.filter((it) => it.family === family), node),
    ...(family.crossed > 0 ? crossings(family.edges) : []),
    nextStep(node),
  ];
}

function findingDetail(finding) {
  const involved = finding.nodes;
  const width = Math.max(...finding.excerpts.map(([, instruction]) => instruction.length));
  const lines = [
    `--> ${finding.source ? `${finding.source}, ` : ""}${shorten(finding.place, MAX_INLINE)}\n`,
    ...finding.excerpts.flatMap(([address, instruction, label]) =>
      [`${address} | ${instruction.padEnd(width)}  `, element("span", `level ${finding.severity}`, `${shorten(label, MAX_INLINE)}\n`)]),
    ...finding.notes.flatMap((note) => [element("b", "", "note"), `: ${note}\n`]),
    element("b", "", "help"), `: ${finding.help}`,
  ];
  const [heading, text] = [element("h3", "", level(finding), element("br", ""), folded(finding.message)), element("pre", "", ...lines)];
  if (involved.length === 0) return [heading, text];
  return [heading, ...graphOf([...new Set(involved.map((node) => node.family))], involved).parts, text, nextStep(involved[0])];
}

function leading(title, items, weight, columns) {
  const heaviest = items.filter((item) => weight(item) > 0).sort((a, b) => weight(b) - weight(a));
  const heading = element("h4", "", title, " ", element("span", "quiet", number(heaviest.length)));
  return heaviest.length > 0 ? [heading, table(columns, heaviest.slice(0, MAX_LEADING))] : [heading];
}

const crossings = (edges) => leading("Crossings between fragments", edges, (it) => it.taken,
  [["taken", "", (it) => number(it.taken)], ["from", "wraps", (it) => nameOf(it.from)], ["to", "wraps", (it) => nameOf(it.to)]]);

function profileDetail({ hot, executed, idle_bytes: idle, hot_part_bytes: size }) {
  const pages = (it) => `${bytes(it.bytes)} on ${counted(it.pages, "page")} of 4 KiB (${number(it.packed_pages)} if packed)`;
  const name = ["name", "wraps", nameOf];
  return [
    element("h3", "", "Was the program split well?"),
    element("p", "", `${bytes(idle)} of the ${bytes(size)} in hot parts never ran. 99% of execution is ${pages(hot)}; ` +
      `all that ran is ${pages(executed)}.`, data.caveat ? ` The ${data.caveat}.` : ""),
    ...leading("Cold fragments that run", nodes.filter((it) => it.kind === "cold"), (it) => it.share,
      [["execution", "", (it) => percent(it.share)], ["entered", "", (it) => number(it.entries)], name]),
    ...leading("Hot parts with bytes that never ran", nodes.filter((it) => it.kind !== "cold"), (it) => it.idle,
      [["never ran", "", (it) => bytes(it.idle)], ["size", "", (it) => bytes(it.size)], name]),
    ...crossings(families.flatMap((it) => it.edges)),
  ];
}

function hint(text) {
  const keys = "In the search box, Enter opens the best match and ↓ goes to the list; / and Escape lead back.";
  return [element("p", "quiet", text), families.length > 0 ? element("p", "quiet", keys) : ""];
}
