// Finds parts by any name that the commands take, and also by loose words. The paths come from the
// commands' own look-up, and one list of spellings tests both.

const FRAGMENT_SUFFIX = /(?<=.)(\.(cold|warm)(\.\d+)?|\.eh|\.__part\.\d+)+$/;

const squeezed = (name) => name.replace(/\[abi:[^\]]*\]| /g, "");

function parseQuery(text) {
  const [, undecorated, offset = "0"] = text.match(/^(.+?)(?:\+(0x[0-9a-f]+))?$/is);
  const name = undecorated
    .replace(/\(\*\d+\)$/, "")
    .replace(/(?<=.)(\/.*)?\/\d+$/, "")
    .replace(/ \[clone (\.cold[.\d]*)\]$/, "$1");
  const digits = name.match(/^(?:0x|fn_|(?=.*\d))([0-9a-f]+)$/i)?.[1];
  const suffix = name.match(FRAGMENT_SUFFIX)?.[0] ?? "";
  const stem = name.slice(0, name.length - suffix.length);
  return {
    name, stem, suffix,
    offset: BigInt(offset),
    address: digits && BigInt(`0x${digits}`) + BigInt(offset),
    words: name.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [name],
    path: `::${stem.replace(/(?<!operator)\(.*/s, "")}`,
    squeezed: squeezed(stem),
  };
}

// The part of a family that a query means, and how well: 0 for no more than its words.
function bestPart(family, query) {
  const isCalled = (node) => node.name === query.name || node.otherNames.includes(query.name);
  const called = family.nodes.find(isCalled);
  const node = called ?? family.nodes.find((it) => it.suffix === query.suffix) ?? family.main;
  if (called || family.symbol === query.stem || family.name === query.stem) return { node, fit: 4 };
  const endsSo = `::${family.path}`.endsWith(query.path);
  const hasTypes = /[(<]/.test(query.stem) && squeezed(family.name).includes(query.squeezed);
  return { node, fit: 2 * endsSo + hasTypes };
}

// Each match has a part, how well it fits, and the address to go to.
function findParts(text) {
  const query = parseQuery(text);
  const holder = query.address === undefined ? undefined : nodeAt(query.address);
  const hasWords = (family) => {
    family.searched ??= [family.symbol, ...family.nodes.flatMap((it) => [it.name, ...it.otherNames])].join("\n").toLowerCase();
    return family !== holder?.family && query.words.every((word) => family.searched.includes(word));
  };
  const matches = families.filter(hasWords).map((family) => {
    const { node, fit } = bestPart(family, query);
    return { node, fit, address: BigInt(node.address) + (query.offset < node.size ? query.offset : 0n) };
  });
  if (holder) matches.push({ node: holder, fit: 3.5, address: query.address });
  return { matches, isAddress: query.address !== undefined };
}

function whyNoMatch(isAddress) {
  const what = isAddress ? "No listed part holds this address. " : "No listed family has all of these words. ";
  const listed = data.filter !== null ? `This page has only the family of ${shorten(data.filter, 80)}. ` :
    `The page lists only the functions that are split${data.profile ? ", ran" : ""} or have a finding. `;
  return [what, listed, element("code", "", "boltlite show BIN NAME"), " finds any function, and suggests spellings."];
}
