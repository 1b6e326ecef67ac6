// A training run that takes some cases of most switches and leaves the others cold.
var rows = [];
for (var i = 0; i < 3000; i++) rows.push({ key: "w" + ((i * 7919) % 1009), value: i / 3 });
var words = JSON.parse(JSON.stringify(rows)).map(function (row) { return row.key.replace(/\d+/, row.value); });
print(words.sort().length);
