// Writes, parses and queries generated JSON, ROUNDS times. Some of it is broken, and some queries fail.
#include <cstdio>
#include <json/json.h>
#include <sstream>
#include "../random.h"

static Json::Value generate(unsigned depth) {
    static const char *words[] = {"alpha", "two words", "tab\there", "\"quoted\"", "λόγος", "id"};
    Json::Value value;
    switch (pick(depth ? 8 : 5)) {
    case 0: return int(pick(100000)) - 500;
    case 1: return pick(4000) / 8.0;
    case 2: case 3: return words[pick(6)];
    case 4: return pick(2) == 1;
    case 5: for (unsigned n = pick(7); n > 0; n--) value.append(generate(depth - 1)); return value;
    default: for (unsigned n = pick(7); n > 0; n--) value[words[pick(6)]] = generate(depth - 1); return value;
    }
}

static long sum(const Json::Value &value) {
    long total = 0;
    for (const auto &member : value) {
        try {
            total += member.size() ? sum(member) : member.asUInt();
        } catch (const Json::LogicError &) {
            total += member.isString() ? member.asString().size() : 1;
        }
    }
    return total;
}

int main(int argc, char **argv) {
    long total = 0, failures = 0;
    for (int n = 100 * rounds(argc, argv); n > 0; n--) {
        Json::Value original = generate(4), read;
        Json::StreamWriterBuilder writer;
        if (n % 2) writer["indentation"] = "";
        std::string text = Json::writeString(writer, original);
        if (!pick(4)) text = "[" + text.substr(0, pick(text.size())) + "}";
        try {
            std::istringstream("// generated\n" + text) >> read;
            total += sum(read) + (read == original) + read["id"].size();
        } catch (const Json::RuntimeError &) {
            failures++;
        } catch (const Json::LogicError &) {
            total += read.toStyledString().empty();
        }
    }
    printf("%ld %ld\n", total, failures);
}
