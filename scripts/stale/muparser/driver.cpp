// Compiles and evaluates generated formulas, ROUNDS times. Some of them are broken.
#include <cmath>
#include <cstdio>
#include <muParser.h>
#include "../random.h"

static std::string formula(unsigned depth) {
    static const char *leaves[] = {"x", "y", "2", "0.5", "_pi", "17"}, *operators[] = {"+", "-", "*", "<", "&&", "+"};
    static const char *functions[] = {"sin(", "abs(", "min(3,", "sum(x,y,", "twice(", "-("};
    if (!depth) return leaves[pick(6)];
    std::string left = formula(depth - 1);
    switch (pick(6)) {
    case 0: return functions[pick(6)] + left + ")";
    case 1: return "(x>y?" + left + ":1)";
    default: std::string right = formula(pick(depth)); return "(" + left + operators[pick(6)] + right + ")";
    }
}

static double twice(double value) { return 2 * value; }

int main(int argc, char **argv) {
    static const char *faults[] = {"+*2", "+(", "+unknown", ")", "+sin(1,2)"};
    long total = 0, failures = 0;
    double x, y;
    for (int round = 10 * rounds(argc, argv); round > 0; round--) {
        mu::Parser parser;
        parser.DefineVar("x", &x);
        parser.DefineVar("y", &y);
        parser.DefineFun("twice", twice);
        for (int n = 0; n < 20; n++) {
            try {
                std::string text = formula(1 + pick(5));
                parser.SetExpr(pick(4) ? text : text + faults[pick(5)]);
                for (x = 0, y = 7; x < 20; x++) total += std::isfinite(parser.Eval());
                total += parser.GetUsedVar().size();
            } catch (const mu::Parser::exception_type &error) {
                failures += error.GetCode() == mu::ecUNASSIGNABLE_TOKEN ? error.GetToken().empty() + 1 : 1;
            }
        }
    }
    printf("%ld %ld\n", total, failures);
}
