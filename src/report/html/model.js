// The embedded data as objects, and the helpers that the other scripts share.

const KINDS = ["main", "warm", "cold", "part", "unsplit", "original", "plt"];
const KIND_NAMES = { part: "block sections", unsplit: "not split", original: "old copies", plt: "PLT stubs" };

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(value || 1) / 10));
  return power ? `${(value / 1024 ** power).toFixed(1)} ${" KMG"[power]}iB` : `${value} B`;
}

function percent(share) {
  if (share < 1e-4) return share > 0 ? "<0.01%" : "0%";
  return share > 1 - 1e-9 ? "100%" : `${Math.min(100 * share, 99.9).toFixed(share < 0.01 ? 2 : 1)}%`;
}

// Keeps the end, where a fragment's suffix is.
function shorten(name, length) {
  const head = Math.ceil(length / 2);
  return name.length <= length ? name : `${name.slice(0, head)}…${name.slice(head - length + 1)}`;
}

// Children that are strings become text nodes, so no name is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const link = (hash, ...children) => Object.assign(element("a", "", ...children), { href: hash });
const level = (finding) => element("code", `level ${finding.severity}`, `${finding.severity}[${finding.code}]`);

// From 0 for what never ran to 1 for a tenth of all execution. Shares span many orders of magnitude.
const heat = (share) => (share > 0 ? Math.min(1, Math.max(0.15, (Math.log10(share) + 6) / 5)) : 0);

const data = JSON.parse(byId("data").textContent);
const families = data.families.map(([name, symbol, path = name]) => ({
  name, symbol, path, nodes: [], edges: [], findings: [],
  size: 0, share: 0, idle: 0, crossed: 0, bytes: {}, shares: {},
}));
const nodes = data.nodes.map(([position, isSuffix, text, kind, address, size, otherNames, usage]) => {
  const family = families[position];
  const [share, entries, idle] = usage ?? [0, 0, 0];
  const [name, label] = isSuffix ? [family.name + text, family.path + text] : [text, text];
  const suffix = isSuffix ? text : undefined;
  const node = { family, name, label, suffix, otherNames, kind, address, size, share, entries, idle, parents: [] };
  if (suffix === "") family.main = node;
  family.nodes.push(node);
  family.size += size;
  family.share += share;
  if (kind !== "cold") family.idle += idle;
  family.bytes[kind] = (family.bytes[kind] ?? 0) + size;
  family.shares[kind] = (family.shares[kind] ?? 0) + share;
  return node;
});
for (const [from, to, connection, count, isUnrelated, evidence, taken] of data.edges) {
  const edge = { from: nodes[from], to: nodes[to], connection, count, isUnrelated, evidence, taken };
  edge.from.family.edges.push(edge);
  edge.from.family.crossed += taken ?? 0;
  if (isUnrelated) edge.to.family.edges.push(edge);
  if (connection === "parent") edge.from.parents.push(edge);
}
data.findings.forEach((finding, index) => {
  finding.hash = `#finding-${index + 1}`;
  finding.nodes = [...new Set(finding.nodes)].map((position) => nodes[position]);
  for (const family of new Set(finding.nodes.map((node) => node.family))) family.findings.push(finding);
});

// `address` is a BigInt. Nodes are in address order.
function nodeAt(address) {
  let [low, high] = [0, nodes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (BigInt(nodes[middle].address) <= address) low = middle + 1;
    else high = middle;
  }
  const node = nodes[low - 1];
  return node && address - BigInt(node.address) < node.size ? node : undefined;
}
