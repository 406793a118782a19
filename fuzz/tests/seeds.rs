//! Every seed passes its check. Those named `found-*` once did not.

use std::fs;
use std::panic::catch_unwind;

#[test]
fn every_seed_passes() {
    let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/seeds");
    assert_eq!(fs::read_dir(seeds).unwrap().count(), intutic_fuzz::TARGETS.len());
    for (name, check) in intutic_fuzz::TARGETS {
        let files = fs::read_dir(format!("{seeds}/{name}")).unwrap();
        for path in files.map(|file| file.unwrap().path()) {
            let input = fs::read(&path).unwrap();
            assert!(catch_unwind(|| check(&input)).is_ok(), "{}", path.display());
        }
    }
}
