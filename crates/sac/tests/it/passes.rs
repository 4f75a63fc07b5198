//! Each pass is seen to do its work, by switching it off.

use strehl_sac::passes::{Cost, Options, Pass, Target};

use crate::program;

const PREWITT: &str = include_str!("../../../../examples/sac/prewitt.sc");
const DILATE: &str = include_str!("../../../../examples/sac/dilate_chain.sc");

fn optimised(text: &str, without: &[Pass]) -> (String, Cost) {
    let (graph, _) =
        program(text).unwrap().optimise(&Options { target: Target::Hardware, without: without.into() }).unwrap();
    (graph.to_string(), Cost::of(&graph))
}

fn stencil(value: &str) -> String {
    format!("uint8[:,:] main (uint8 A[:,:], uint8 k) return (for window W[1,6] in A return (array ({value})));")
}

#[test]
fn each_pass_lowers_the_cost_that_it_aims_at() {
    type Measure = fn(Cost) -> u64;
    let (operations, registers): (Measure, Measure) = (|cost| cost.operations, |cost| cost.register_bits);
    let table = format!("// PRAGMA (lookup)\nuint8 f (uint8 x) return (sqrt (x * 99));{}", stencil("f (W[0,0])"));
    let cases = [
        (Pass::Fold, stencil("W[0,0] + 2 * 3 - 6"), operations),
        (Pass::DeadCode, stencil("{ uint8 unused = k * k; } return (k)"), operations),
        (Pass::Cse, stencil("W[0,0] * k ^ W[0,0] * k + 1"), operations),
        (Pass::Strength, stencil("W[0,0] * 8 + W[0,1] * -1"), |cost| cost.multipliers),
        (Pass::Lookup, table, |cost| cost.multipliers),
        (Pass::Unroll, PREWITT.into(), |cost| cost.loops),
        (Pass::Propagate, PREWITT.into(), |cost| cost.multipliers),
        (Pass::Fuse, DILATE.into(), |cost| cost.loops),
        (Pass::Regroup, DILATE.into(), operations),
        (Pass::Temporal, PREWITT.into(), operations),
        (Pass::Widths, PREWITT.into(), |cost| cost.operator_bits),
        (Pass::Narrow, stencil("W[0,4] + W[0,5]"), registers),
        (Pass::Compact, stencil("W[0,0] > W[0,1] ? W[0,5] : 0"), registers),
    ];
    for (pass, text, measure) in cases {
        // Compaction would find some of the same savings.
        let both = [pass, Pass::Compact];
        let (graph, cost) = optimised(&text, if pass == Pass::Compact { &[] } else { &both[1..] });
        assert!(measure(cost) < measure(optimised(&text, &both).1), "{pass:?}: {graph}");
    }
}

#[test]
fn prewitt_keeps_two_squares_and_the_chains_make_one_pass() {
    let (text, cost) = optimised(PREWITT, &[]);
    assert_eq!((cost.loops, cost.multipliers, text.contains("table")), (1, 2, false), "{text}");
    for chain in [DILATE, include_str!("../../../../examples/sac/prewitt_threshold.sc")] {
        assert_eq!(optimised(chain, &[]).1.loops, 1);
    }
}

#[test]
fn an_invariant_product_moves_before_the_loop() {
    let is_before =
        |without| optimised(&stencil("W[0,0] + k * k"), without).0.split("= for").next().unwrap().contains("= mul");
    assert_eq!([is_before(&[]), is_before(&[Pass::Motion])], [true, false]);
}

#[test]
fn a_target_fixes_the_extent_of_its_loop() {
    let text = "uint8[4] main (uint8 A[:]) return (for window W[3] in A return (array (W[1])));";
    assert_eq!([&[][..], &[Pass::Sizes]].map(|without| optimised(text, without).0.contains("= for 4")), [true, false]);
}

#[test]
fn a_sum_of_31_hits_has_5_bits() {
    let text = "uint32[:] main (uint8 A[:]) return (for window W[31] in A return (array (for w in W { uint8 hit = w > 9; } return (sum (hit)))));";
    assert!(optimised(text, &[]).0.contains("u5[:] = array"));
}

#[test]
fn probing_makes_74_of_its_7573_pixel_comparisons() {
    let text = optimised(include_str!("../../../../examples/sac/probing.sc"), &[]).0;
    assert_eq!(text.matches("= less 200,").count(), 74);
}
