//! Fleets and Butane files, each with the verdict that a table gives it.

use std::path::Path;

use super::folder;
use crate::support::process::mcs;

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn each_fleet_mistake_gets_its_verdict() {
    let root = format!("{}/fleet-mistakes", folder());
    let table = std::fs::read_to_string(format!("{root}/EXPECTED.tsv")).unwrap();
    let mut wrong = Vec::new();
    for row in table.lines().skip(1) {
        let [name, verdict, _] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let inputs = [format!("{root}/{name}"), format!("{root}/{name}.bu")];
        let input = inputs.iter().find(|input| Path::new(input).exists()).expect(name);
        let strict = mcs(&["validate", "--strict", input]);
        // The input's own name may hold the words that are looked for.
        let said = strict.stderr.replace(input, "");
        let holds = match (verdict, verdict.split_once("says ")) {
            ("error", _) => mcs(&["validate", input]).code == Some(1),
            ("finding", _) => strict.code == Some(1),
            ("clean", _) => strict.code == Some(0),
            (_, Some(("", words))) => said.contains(words),
            (_, Some(("never ", words))) => !said.contains(words),
            _ => panic!("unknown verdict: {row}"),
        };
        if !holds {
            wrong.push(format!("{row}\n{said}"));
        }
    }
    assert!(table.lines().count() > 1 && wrong.is_empty(), "{}", wrong.join("\n"));
}
