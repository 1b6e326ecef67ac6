// Runs through much of the C++ library: streams, locales, files, threads and exceptions.
#include <charconv>
#include <filesystem>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <vector>

__attribute__((noinline)) int add(int a, int b) { return a + b; }

template <class Work> void attempt(Work work) {
    try {
        work();
    } catch (const std::exception &error) {
        std::cout << typeid(error).name() << ": " << error.what() << '\n';
    }
}

int main() {
    std::map<std::string, int> words;
    std::istringstream text("one 2 three 0x4 one 5.5e3");
    for (std::string word; text >> word;)
        words[word] += add(1, word.size());
    for (auto &[word, count] : words)
        std::cout << std::setw(12) << std::quoted(word) << std::hex << count << std::scientific << count / 3.0 << '\n';
    std::wostringstream wide;
    std::tm date{.tm_mday = 1, .tm_year = 100};
    wide << std::put_money(123456.0L) << std::put_time(&date, L"%A %B %Y");
    char digits[32] = {};
    std::to_chars(digits, digits + 31, 0.1 + 0.2);
    std::cout << wide.str().size() << digits << std::filesystem::path("a/./b/../c").lexically_normal() << '\n';
    attempt([] { std::vector<int>().at(1); });
    attempt([] { std::stoi("many"); });
    attempt([] { std::locale("no such locale"); });
    attempt([] { (void)std::filesystem::file_size("/no/such/file"); });
    attempt([] { std::async(std::launch::async, [] { throw std::range_error("in a thread"); }).get(); });
    attempt([] { (void)dynamic_cast<std::ostringstream &>(std::cout); });
}
