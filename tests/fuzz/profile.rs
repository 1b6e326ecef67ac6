//! Any bytes as fdata, YAML or pre-aggregated text. What is accepted must survive being stored.

#![no_main]

use boltlite::profile::Profile;
use boltlite::stale::ProfiledBuild;
use boltlite_fuzz::{SPLIT, use_one_thread};

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |text: &[u8]| {
    if let Ok(profile) = Profile::read(text, &SPLIT) {
        profile.to_fdata(&SPLIT);
        let (build, mut stored) = (ProfiledBuild::new(&SPLIT, &profile), Vec::new());
        build.write(&mut stored).unwrap();
        assert_eq!(ProfiledBuild::read(&stored).unwrap(), build);
        let _ = build.carry_to(&SPLIT, &|_, _| ());
    }
});
