// Parses, queries and emits generated YAML, ROUNDS times. Some of it is broken, and some queries fail.
#include <cstdio>
#include <string>
#include <yaml-cpp/yaml.h>
#include "../random.h"

static std::string document(unsigned entries) {
    static const char *words[] = {"alpha", "'two words'", "\"tab\\there\"", "3.25", "true", "~", "[1, 2, x]", "{a: 1}"};
    std::string text = "# generated\nbase: &base {retries: 3}\nitems:\n";
    for (unsigned i = 0; i < entries; i++) {
        text += "  - name: item" + std::to_string(i) + "\n    size: ";
        text += pick(5) ? std::to_string(pick(9999)) : "large";
        text += std::string("\n    value: ") + words[pick(8)] + "\n";
        if (!pick(4)) text += "    options: *base\n";
        if (!pick(6)) text += "    note: |\n      first line\n      second line\n";
    }
    static const char *faults[] = {"  - [1, 2\n", "  - *missing\n", "  - \"bad \\q\"\n", "  - {a: 1, b\n"};
    return pick(3) ? text : text + faults[pick(4)];
}

__attribute__((noinline)) static long size_of(const YAML::Node &item) {
    try {
        return item["size"].as<int>();
    } catch (const YAML::BadConversion &error) {
        return error.mark.line % 2 ? -1 : -(long)item["size"].as<std::string>().size();
    }
}

int main(int argc, char **argv) {
    long total = 0, failures = 0;
    for (int n = 60 * rounds(argc, argv); n > 0; n--) {
        try {
            YAML::Node root = YAML::Load(document(1 + pick(8)));
            for (const auto &item : root["items"]) total += size_of(item) + item["name"].as<std::string>().size();
            root["total"] = total;
            YAML::Emitter out;
            out << YAML::Clone(root);
            total += YAML::Load(out.c_str())["items"].size();
        } catch (const YAML::ParserException &error) {
            failures += error.msg.empty() ? 0 : 1;
        }
    }
    printf("%ld %ld\n", total, failures);
}
