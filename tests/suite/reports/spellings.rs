//! The ways to name a function, which the commands, the library and the page must all take.

use crate::support::{Compiled, compile};

/// Each symbol, with queries that mean it alone.
const SPELLINGS: &[(&str, &[&str])] = &[
    (
        "_ZN3app6Parser5parseEi",
        &[
            "app::Parser::parse(int)",
            "app::Parser::parse",
            "Parser::parse",
            "parse",
            "Parser::parse(int)+0x1",
        ],
    ),
    (
        "_ZN3app6Parser5parseEi.cold",
        &[
            "Parser::parse.cold",
            "app::Parser::parse(int).cold",
            "app::Parser::parse(int) [clone .cold]",
            "_ZN3app6Parser5parseEi.cold/1(*2)",
        ],
    ),
    (
        "_ZN3app4scanIiEEvT_",
        &["void app::scan<int>(int)", "app::scan", "scan<int>"],
    ),
    ("_ZNSs6appendEPKc", &["std::string::append"]),
    (
        "_ZNK3app4TextixEi",
        &["app::Text::operator[](int) const", "Text::operator[]"],
    ),
    ("_ZNK3app4TextltES0_", &["Text::operator<"]),
    ("_ZN3app4TextD2Ev", &["Text::~Text"]),
    ("_ZN7testing8UnitTest3RunEv", &["UnitTest::Run()"]),
    ("_ZN7testing8UnitTest3RunEii", &["UnitTest::Run(int,int)"]),
    (
        "_ZN3app5titleB5cxx11Ev",
        &["app::title[abi:cxx11]()", "app::title()", "title"],
    ),
    (
        "_ZN4core3fmt5write17h0123456789abcdefE",
        &["core::fmt::write", "fmt::write"],
    ),
    (
        "_RNvXCs1234_3appNtB2_5LexerNtB2_4Read4fill",
        &[
            "<app::Lexer as app::Read>::fill",
            "<Lexer as Read>::fill",
            "Lexer::fill",
        ],
    ),
    (
        "_ZN3app5graph31_$LT$impl$u20$app..cfg..Cfg$GT$5build17h0123456789abcdefE",
        &[
            "Cfg::build",
            "<impl Cfg>::build",
            "app::graph::<impl app::cfg::Cfg>::build",
        ],
    ),
    (
        "read_header",
        &["read_header/1(*2)", "read_header/prog.s/1"],
    ),
    ("read_header_twice", &[]),
    ("write_footer.isra.0", &["write_footer"]),
];

/// Each query, with the symbol that it means.
pub fn queries() -> impl Iterator<Item = (&'static str, &'static str)> {
    SPELLINGS.iter().flat_map(|(symbol, queries)| {
        queries
            .iter()
            .chain([symbol])
            .map(move |query| (*query, *symbol))
    })
}

/// Every function is split, so that the page lists it.
pub fn program() -> Compiled {
    let function = |name: &str| format!("func {name}; nop; ret; endfunc {name}\n");
    let symbols = SPELLINGS
        .iter()
        .map(|it| it.0)
        .filter(|it| !it.ends_with(".cold"));
    let functions: String = symbols
        .map(|name| function(name) + &function(&format!("{name}.cold")))
        .collect();
    let source = format!(
        ".include \"macros.s\"\n.globl main\n{}{functions}",
        function("main")
    );
    compile(&[("prog.s", &source)], &[])
}
