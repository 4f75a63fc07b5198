//! The language's corners, with results worked out from its rules.

use strehl_sac::Error;
use strehl_sac::cpu::Compiled;
use strehl_sac::passes::{Options, Pass};

use crate::{program, settings};

const PRELUDE: &str = "int8 A[5] = {3, -1, 4, 4, -1}; uint8 M[2,3] = {{1, 2, 3}, {4, 5, 6}};";

/// The result's shape as written, statements, the result, and its elements.
const CASES: &[(&str, &str, &str, &[i64])] = &[
    ("[5]", "int64 R[5] = {(int8) 200, (int8) (fix8.2) -2.25, -7 / 2, -7 % 0, -7 >> 1};", "R", &[-56, -3, -3, -7, -4]),
    (
        "[3]",
        "int64 R[3] = {0xFF << 4, (1 << 300) >> 250, (uint64) sqrt ((1 << 100) - 1)};",
        "R",
        &[240, 32, (1 << 50) - 1],
    ),
    ("", "fix16.4 x = 1; ufix8.2 y = 3;", "x / y * 16", &[5]),
    ("[2]", "complex int8 z = (1, 2) * (3, 4); int64 R[2] = {real (z), imag (z)};", "R", &[-5, 10]),
    (
        "[4]",
        "int64 R[4] = {array_median (A), array_mean (A), array_st_dev (A), array_product (A)};",
        "R",
        &[3, 1, 2, 48],
    ),
    ("[:]", "", "array_mode (A)", &[-1, 4]),
    ("[:,:]", "", "array_max_indices (A)", &[2, 3]),
    ("[:]", "", "for a in A at (uint8 i) return (vals_at_last_min (a, {i, a}))", &[4, -1]),
    ("[:]", "", "for a in A at (uint8 i) return (accum (median (a), 3, i % 2))", &[3, 4, 0]),
    ("[:,:]", "", "for a in A return (accum (histogram (a, 4), 2, a & 1))", &[0, 0, 0, 0, 0, 0, 0, 1]),
    ("[:,:]", "", "for uint8 i in [2] return (tile (M))", &[1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6]),
    ("[:,:]", "", "for uint8 i in [2] return (concat (M[:,0:i]))", &[1, 1, 2, 4, 4, 5]),
    ("[:]", "", "array_conperim (array_concat (A[3:], M[1,::2]), 1, 9)", &[9, 4, -1, 4, 6, 9]),
    ("[:]", "int8 G[:] = A[0:0];", "for _ in [2] { next G = array_concat (G, G); } return (final (G))", &[3; 4]),
    ("[:]", "uint8 n = 6;", "while (n > 1) { next n = n / 2; } return (array (n))", &[3, 1]),
    ("", "", "for a in A return (max (a, a > 9))", &[0]),
    ("", "uint8 i = 7;", "i < 5 && A[i] > 0 ? A[i] : switch (i) { case -1, 7: return (2) }", &[2]),
];

#[test]
fn both_back_ends_follow_the_rules_with_and_without_the_passes() {
    for without in [&[], Pass::ALL] {
        let build = |(shape, statements, result, _): &(&str, &str, &str, _)| {
            let text = format!("int64{shape} main () {{ {PRELUDE} {statements} }} return ({result});");
            (
                program(&text).unwrap_or_else(|error| panic!("{error}")),
                Options { without: without.into(), ..Options::default() },
            )
        };
        for (compiled, case) in
            Compiled::build_all(CASES.iter().map(build).collect(), &settings("-O0")).unwrap().iter().zip(CASES)
        {
            let arguments = compiled.program().bind(Vec::new()).unwrap();
            for results in [compiled.program().interpret(&arguments), compiled.run(&arguments, 1)] {
                assert_eq!(results.unwrap()[0].items::<i64>(), case.3, "{case:?}");
            }
        }
    }
}

#[test]
fn several_errors_are_shown_with_their_lines_and_cures() {
    let text = "\u{feff}uint8 main (uint8 Image[:]) {\r\n uint8 a = Imag[0];\r\n bool b = a + true;\r\n} return (a);";
    let message = program(text).unwrap_err().to_string();
    assert!(
        ["test.sc:2:12", "did you mean `Image`?", "test.sc:3:", "2 errors"].iter().all(|words| message.contains(words)),
        "{message}"
    );
}

#[test]
fn limits_and_certain_faults_stop_the_compilation() {
    let deep = format!("uint8 x = {}1;", "(".repeat(100_000));
    for (text, words) in [
        (deep.as_str(), "nests deeper"),
        ("uint129 x = 1;", "to 128 bits"),
        ("uint128 x = y; uint8 z = x * x * x * x * x * x * x * x * x;", "limit is 1024"),
        ("uint8 main () return (main ());", "recursive"),
        ("uint8 A[2] = {1, 2}; uint8 x = A[2];", "subscript 2 is out of range"),
    ] {
        let outcome = program(text).and_then(|program| program.optimise(&Options::default()).map(drop));
        assert!(matches!(&outcome, Err(Error::Source(message)) if message.contains(words)), "{outcome:?}");
    }
}

#[test]
fn a_damaged_cache_entry_is_built_again() {
    let folder = tempfile::tempdir().unwrap();
    let settings = strehl_sac::cpu::Settings { cache: Some(folder.path().into()), ..settings("-O0") };
    let cached = || Compiled::build(program("uint8 x = 1;").unwrap(), Options::default(), &settings).unwrap().cached;
    assert_eq!([cached(), cached()], [false, true]);
    for file in folder
        .path()
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().unwrap() != "index")
    {
        std::fs::write(file, "damaged").unwrap();
    }
    assert_eq!([cached(), cached()], [false, true]);
}
