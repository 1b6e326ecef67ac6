// Writes, parses, patches and queries generated JSON, ROUNDS times. Some of it is broken, and some queries fail.
#include <cstdio>
#include <nlohmann/json.hpp>
#include "../random.h"

using nlohmann::json;

static json generate(unsigned depth) {
    static const char *words[] = {"alpha", "two words", "tab\there", "\"quoted\"", "λόγος", "id"};
    json value;
    switch (pick(depth ? 8 : 5)) {
    case 0: return int(pick(100000)) - 500;
    case 1: return pick(4000) / 8.0;
    case 2: case 3: return words[pick(6)];
    case 4: return pick(2) == 1;
    case 5: for (unsigned n = pick(7); n > 0; n--) value.push_back(generate(depth - 1)); return value;
    default:
        for (unsigned n = pick(7); n > 0; n--) {
            json member = generate(depth - 1);
            value[words[pick(6)]] = member;
        }
        return value;
    }
}

int main(int argc, char **argv) {
    long total = 0, failures = 0;
    for (int n = 100 * rounds(argc, argv); n > 0; n--) {
        json original = generate(4);
        std::string text = original.dump(n % 2 ? -1 : 2);
        if (!pick(4)) text = "[" + text.substr(0, pick(text.size())) + "}";
        try {
            json read = json::parse(text);
            total += (json::from_cbor(json::to_cbor(read)) == original) + read.flatten().size();
            total += read.at("id").get<int>();
        } catch (const json::parse_error &error) {
            failures += error.byte > 0;
        } catch (const json::exception &error) {
            total += error.id;
        }
    }
    printf("%ld %ld\n", total, failures);
}
