//! Writes a generated catalogue as JSON and TOML and reads it back, ROUNDS times.
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

#[derive(Serialize, Deserialize, PartialEq, Clone)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Source {
    Registry { index: String, yanked: bool },
    Git { url: String, depth: Option<u32> },
    Local,
}

#[derive(Serialize, Deserialize, PartialEq, Clone)]
#[serde(untagged)]
enum Requirement {
    Plain(String),
    Detailed { version: String, features: Vec<String>, optional: bool },
}

#[derive(Serialize, Deserialize, PartialEq, Clone)]
struct Package {
    name: String,
    summary: Option<String>,
    version: (u8, u16, u32),
    rating: f64,
    downloads: Vec<i64>,
    source: Source,
    requires: BTreeMap<String, Requirement>,
    labels: HashMap<String, u32>,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Catalogue {
    title: String,
    packages: Vec<Package>,
}

const WORDS: &[&str] = &["alpha", "bravo", "two words", "tab\there", "\"quoted\"", "λόγος", "line\nbreak", "cache"];
const BY_HAND: &str = r#"
# Every kind of value that the generated text lacks.
when = 1979-05-27T07:32:00.25-07:00
numbers = [0xff, 0o17, 0b11, 1_000, -3.5e10, +inf] # trailing
dotted.key.path = { a = 'literal', b = [[1, 2], ["\u00e9"]] }
"#;

fn catalogue(size: usize) -> Catalogue {
    let mut state = 1u64;
    let mut pick = |n: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % n
    };
    let mut packages = Vec::new();
    for i in 0..size {
        let word = WORDS[pick(WORDS.len())].to_string();
        let requirement = |n: usize| match n % 3 {
            0 => Requirement::Detailed { version: format!("^{n}"), features: vec![word.clone(); n % 4], optional: n > 9 },
            _ => Requirement::Plain(format!("1.{n}")),
        };
        packages.push(Package {
            name: format!("package-{i}"),
            summary: (pick(3) > 0).then(|| word.repeat(1 + pick(9))),
            version: (pick(4) as u8, pick(300) as u16, pick(99999) as u32),
            rating: pick(4000) as f64 / 8.0,
            downloads: (0..pick(12)).map(|_| pick(1 << 30) as i64 - 1000).collect(),
            source: match pick(4) {
                0 => Source::Git { url: format!("git://example.test/{i}"), depth: Some(1) },
                1 => Source::Local,
                _ => Source::Registry { index: word.clone(), yanked: pick(9) == 0 },
            },
            requires: (0..pick(15)).map(|_| (format!("dep{}", pick(99)), requirement(pick(20)))).collect(),
            labels: (0..pick(6)).map(|n| (WORDS[n].to_string(), pick(50) as u32)).collect(),
        });
    }
    Catalogue { title: "catalogue".into(), packages }
}

fn json_round(data: &Catalogue) -> usize {
    let (compact, pretty) = (serde_json::to_string(data).unwrap(), serde_json::to_vec_pretty(data).unwrap());
    assert!(serde_json::from_str::<Catalogue>(&compact).unwrap() == *data);
    assert!(serde_json::from_reader::<_, Catalogue>(&pretty[..]).unwrap() == *data);
    let value: serde_json::Value = serde_json::from_slice(&pretty).unwrap();
    assert!(value == serde_json::to_value(data).unwrap());
    value.to_string().len() + serde_json::from_value::<Catalogue>(value).unwrap().packages.len()
}

fn toml_round(data: &Catalogue) -> usize {
    let text = toml::to_string_pretty(data).unwrap();
    assert!(toml::from_str::<Catalogue>(&text).unwrap() == *data);
    let table: toml::Table = format!("{BY_HAND}{text}").parse().unwrap();
    assert!(toml::from_str::<Catalogue>("title = [1, 2").is_err());
    table.len() + table.to_string().parse::<toml::Table>().unwrap().len()
}

fn main() {
    let rounds = std::env::args().nth(1).map_or(10, |n| n.parse().unwrap());
    let (large, small) = (catalogue(600), catalogue(100));
    println!("{}", (0..rounds).map(|_| json_round(&large) + toml_round(&small)).sum::<usize>());
}

/// Takes the place of the libc function that seeds `HashMap`, for repeatable profiles.
#[no_mangle]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    buffer.write_bytes(7, length);
    length as isize
}
