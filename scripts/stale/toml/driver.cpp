// Parses, queries and prints generated TOML, ROUNDS times. Some of it is broken, and some queries fail.
#include <cstdio>
#include <sstream>
#include <toml++/toml.h>
#include "../random.h"

static std::string document(unsigned tables) {
    static const char *values[] = {"'literal'", "\"tab\\there\"", "3.25e2", "true", "[1, 2, 0xff]", "{a = 1, b.c = 'x'}",
                                   "1979-05-27T07:32:00Z", "1_000"};
    std::string text = "# generated\ntitle = \"catalogue\"\n";
    for (unsigned i = 0; i < tables; i++) {
        text += "[[items]]\nname = \"item" + std::to_string(i) + "\"\nvalue = " + values[pick(8)] + "\n";
        if (pick(5)) text += "size = " + std::to_string(pick(9999)) + "\n";
    }
    static const char *faults[] = {"x = [1, 2\n", "name = 1\n", "x = \"bad \\q\"\n", "x = {a = 1, b\n", "x = 1__0\n"};
    return pick(3) ? text : text + faults[pick(5)];
}

int main(int argc, char **argv) {
    long total = 0, failures = 0;
    for (int n = 100 * rounds(argc, argv); n > 0; n--) {
        try {
            toml::table root = toml::parse(document(1 + pick(8)));
            for (auto &item : *root["items"].as_array()) {
                try {
                    total += item.as_table()->at("size").value_or(0);
                } catch (const std::out_of_range &) {
                    item.as_table()->insert("size", n);
                }
            }
            std::ostringstream out, json;
            out << root;
            json << toml::json_formatter(root);
            total += toml::parse(out.str()) == root;
        } catch (const toml::parse_error &error) {
            failures += error.description().empty() ? 0 : 1;
        }
    }
    printf("%ld %ld\n", total, failures);
}
