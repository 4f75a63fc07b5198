//! Random well-typed programs: optimised C must equal the interpreter on the plain graph.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use strehl_sac::cpu::Compiled;
use strehl_sac::passes::{Options, Pass, Target};
use strehl_sac::{Error, Tensor};

use crate::{program, settings};

/// In a template `E` is an exact expression, `I` an integer one, `B` a condition, `T` a type, `K` a constant,
/// `S` a small size, `R` a reduction, and `U` an integer type.
const INTEGERS: &[&str] = &[
    "(I + I)",
    "(I - I)",
    "(I * K)",
    "(I * I)",
    "(I / I)",
    "(I / K)",
    "(I % K)",
    "(I % I)",
    "(I & I)",
    "(I | I)",
    "(I ^ K)",
    "(I >> S)",
    "((int16) I << (uint3) I)",
    "(I >> I)",
    "abs (I)",
    "min (I, I)",
    "max (I, K)",
    "(B ? I : I)",
    "(int9) E",
    "(uint8) E",
    "(uint40) E",
    "(int81) E",
    "(uint12) sqrt (E)",
    "(int20) (E * 0.37f)",
    "(int70) (E / 3.1)",
    "((bits7) I << 2)",
    "(int32) for uint4 a in [S] return (R (a * I))",
    "(int32) for uint4 a in [(uint2) I] return (R (a + I, B))",
    "switch ((uint2) I) { case 0, 2: return (I) default: return (I) }",
];
const EXACTS: &[&str] = &["I", "I", "(T) E", "(E + E)", "(E * (T) E)", "(E / E)", "(B ? E : E)", "-E"];
const CONDITIONS: &[&str] = &["(E < E)", "(I >= K)", "(I == I)", "(B && B)", "(B || !B)"];
const TYPES: &[&str] =
    &["uint8", "int8", "uint1", "int16", "uint32", "int64", "fix12.4", "ufix8.8", "fix80.30", "uint128"];
const REDUCTIONS: &[&str] = &["sum", "sum", "min", "max", "mean", "st_dev", "median"];
/// Each makes a matrix from the matrix `X`.
const STAGES: &[&str] = &[
    "for window W[S,S] in X { int32 p, int32 q = W[0,0], array_R (W); } return (array (E))",
    "for window W[2,4] in X step (S,S) at (int16 q, _) { int32 p = W[0,1] * W[1,0] - W[0,3] * W[1,2]; } return (array (E))",
    "for window W[S,3] in X at (_, uint8 q) { int32 p = for w in W return (R (w * K, w > k)); } return (array (E))",
    "for p in X at (_, uint8 q) return (array (E))",
    "for p in X dot q in X { next c = c + I; } return (array (c - I))",
    "array_conperim (X, S, K)",
    "for Y(~,:) in X return (array (for p in Y at (uint8 q) return (accum (R (E), 3, (uint2) I))))",
    "for p in X at (uint8 q, _) return (vals_at_maxs (I, {p, q}, B))",
    "for uint16 p, uint16 q in [2, S] return (array (X[p,q + S] + E))",
];

fn expand(template: &str, depth: u32, random: &mut SmallRng) -> String {
    let mut text = String::new();
    for letter in template.chars() {
        let choices = match letter {
            'I' | 'E' if depth == 0 => &["p", "q", "p", "k", "K"][..],
            'B' if depth == 0 => &["(p < q)", "(q != k)"],
            'I' => INTEGERS,
            'E' => EXACTS,
            'B' => CONDITIONS,
            'T' => TYPES,
            'U' => &TYPES[..6],
            'R' => REDUCTIONS,
            'K' => &["0", "1", "-1", "2", "3", "8", "-16", "100", "255", "70000"],
            'S' => &["1", "2", "3"],
            _ => {
                text.push(letter);
                continue;
            }
        };
        let (choice, less) = (*choices.choose(random).unwrap(), random.random_range(1..3));
        text += &expand(choice, if choice == "I" { depth } else { depth.saturating_sub(less) }, random);
    }
    text
}

fn source(random: &mut SmallRng) -> String {
    let stage = |_| expand(&format!("U X[:,:] = {};\n", STAGES.choose(random).unwrap()), 2, random);
    let stages = String::from_iter([0, 1].map(stage));
    format!("int64[:,:] main (uint8 X[:,:], int8 k) {{ int16 c = 1;\n{stages}}} return (X);")
}

/// Compares the programs of these seeds, in one compilation.
fn compare(seeds: std::ops::Range<u64>, flags: &str) {
    let mut cases = Vec::new();
    for seed in seeds {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (text, target) = (source(random), *[Target::Cpu, Target::Hardware].choose(random).unwrap());
        let options =
            Options { target, without: Pass::ALL.iter().copied().filter(|_| random.random_ratio(1, 30)).collect() };
        let program = program(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let shape = [random.random_range(0..8), *[2, 9, 9, 70].choose(random).unwrap()];
        let pixels = Vec::from_iter((0..shape[0] * shape[1]).map(|_| random.random::<u8>()));
        let k = [random.random::<i8>()];
        let arguments = program.bind(vec![Tensor::of(&shape, &pixels), Tensor::of(&[], &k)]).unwrap();
        let expected = outcome(program.interpret(&arguments));
        match program.optimise(&options) {
            Err(error) => assert!(error.is_bad_input() && expected.is_none(), "seed {seed}: {error}\n{text}"),
            Ok(_) => {
                let name = format!("seed {seed}, {shape:?}, {options:?}\n{text}");
                cases.push(((program, options), (name, shape, pixels, k, expected)));
            }
        }
    }
    let (programs, cases): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (compiled, (name, shape, pixels, k, expected)) in
        Compiled::build_all(programs, &settings(flags)).unwrap().iter().zip(cases)
    {
        let arguments = compiled.program().bind(vec![Tensor::of(&shape, &pixels), Tensor::of(&[], &k)]).unwrap();
        for threads in [1, 2] {
            assert_eq!(outcome(compiled.run(&arguments, threads)), expected, "{name}");
        }
    }
}

/// The result, or `None` if the program stopped at a check.
fn outcome(results: Result<Vec<Tensor>, Error>) -> Option<(Vec<usize>, Vec<i64>)> {
    assert!(matches!(results, Ok(_) | Err(Error::Run(_))), "{results:?}");
    results.ok().map(|results| (results[0].shape().into(), results[0].items()))
}

#[test]
fn random_programs_equal_the_interpreter() {
    compare(0..15, "");
    compare(1800..1885, "-O0");
}

/// The C compiler takes most of the time, so it optimises only one batch in ten.
#[test]
#[ignore = "slow"]
fn soak_10000_random_programs_equal_the_interpreter() {
    for batch in 0..100 {
        compare(100 * batch..100 * (batch + 1), if batch % 10 == 9 { "" } else { "-O0" });
        println!("{} programs agree", 100 * (batch + 1));
    }
}

/// Moves, drops and repeats runs of a valid program's text.
fn damage(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let random = &mut SmallRng::seed_from_u64(seed);
        let mut text = source(random);
        for _ in 0..random.random_range(1..4) {
            let [from, to] = [0; 2].map(|_| random.random_range(0..text.len() - 12));
            let piece = text[from..from + random.random_range(0..12)].to_owned();
            text.replace_range(to..to + random.random_range(0..12), &piece);
        }
        let outcome = program(&text).and_then(|program| program.optimise(&Options::default()).map(drop));
        assert!(matches!(outcome, Ok(()) | Err(Error::Source(_))), "seed {seed}: {outcome:?}\n{text}");
    }
}

#[test]
fn damaged_source_gives_errors_and_no_panic() {
    damage(0..1000);
}

#[test]
#[ignore = "slow"]
fn soak_damaged_source_gives_errors_and_no_panic() {
    damage(1000..200_000);
}
