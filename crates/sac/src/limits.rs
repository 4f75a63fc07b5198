//! The sizes past which a program is refused.

/// The most bytes of source, over all files.
pub const SOURCE_BYTES: usize = 16 << 20;
/// The most tokens, after `#include` and `#define`.
pub const TOKENS: usize = 2_000_000;
/// The deepest that `#include`s, or `#define`s, nest.
pub const INCLUDE_DEPTH: usize = 32;
/// The most `#include`s that are followed.
pub const INCLUDES: usize = 1024;
/// The deepest that expressions, loops and literals nest.
pub const NESTING: usize = 128;
/// The longest chain of calls.
pub const CALL_DEPTH: usize = 128;
/// The most arms in one `if` or `switch`.
pub const ARMS: usize = 1024;
/// The most bits in a written type.
pub const TYPE_BITS: u32 = 128;
/// The most bits, and the most fraction bits, in an exact expression.
pub const EXPRESSION_BITS: u32 = 1024;
/// The most dimensions of an array or a loop.
pub const RANK: usize = 8;
/// The most elements of an array, and the most iterations of a loop.
pub const ELEMENTS: u64 = u32::MAX as u64;
/// The most argument bits of a `lookup` function.
pub const LOOKUP_BITS: u32 = 16;
/// The most nodes in a program's graph, before any pass.
pub const NODES: usize = 1_000_000;
/// The most errors shown in one run, and the most warnings.
pub const MESSAGES: usize = 25;
