//! The system's C compiler.

use std::path::Path;
use std::process::Command;

use crate::Error;
use crate::graph::INTRINSICS;

const HOW_TO_GET_ONE: &str = "help: install GCC or Clang (`apt install gcc`, `dnf install gcc`, `xcode-select --install`, or MSYS2 on \
     Windows), or name one in the `CC` variable. The `interpreter` back end needs none";

/// A compiler that takes GCC's options.
#[derive(Debug)]
pub(super) struct Compiler {
    /// The program and all its options.
    command: Vec<String>,
    version: String,
}

impl Compiler {
    /// The one that `CC` names, or else the first found. `extra` follows the usual options.
    pub fn find(extra: &[String]) -> Result<Self, Error> {
        let named = std::env::var("CC").ok().filter(|name| !name.trim().is_empty());
        let names = named.as_deref().map_or(vec!["cc", "gcc", "clang"], |name| vec![name]);
        let found = names.iter().find_map(|name| {
            let command = Vec::from_iter(name.split_whitespace().map(String::from));
            let output = Command::new(&command[0]).args(&command[1..]).arg("--version").output().ok()?;
            output.status.success().then(|| Self { command, version: String::from_utf8_lossy(&output.stdout).into() })
        });
        let mut compiler = found.ok_or_else(|| {
            Error::Tool(format!("no C compiler was found: tried {}\n{HOW_TO_GET_ONE}", names.join(", ")))
        })?;
        let tuning =
            if cfg!(target_arch = "x86_64") { "-march=native -mprefer-vector-width=512" } else { "-mcpu=native" };
        let usual = "-O3 -fno-math-errno -fno-trapping-math -ffp-contract=off -shared -fPIC -pipe -w -DSAC_ENTRY=";
        compiler.command.extend(usual.split(' ').chain(tuning.split(' ')).map(String::from));
        // The compiler's own evaluation of these can differ from the library's in the last bit.
        let inexact =
            INTRINSICS.iter().filter(|(name, _)| !["sqrt", "ceil", "floor", "rint", "fabs", "copysign"].contains(name));
        compiler.command.extend(inexact.map(|(name, _)| format!("-fno-builtin-{name}")).chain(extra.iter().cloned()));
        Ok(compiler)
    }

    /// All that the compiled code depends on, besides its source.
    pub fn identity(&self) -> String {
        format!(
            "{:?} {} {} {} {}",
            self.command,
            self.version,
            std::env::consts::OS,
            std::env::consts::ARCH,
            processor()
        )
    }

    pub fn build(&self, code: &str, library: &Path) -> Result<(), Error> {
        let source = library.with_extension("c");
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).arg(&source).arg("-o").arg(library).arg("-lm");
        let output = std::fs::write(&source, code).and_then(|()| command.output());
        let cause = match output {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => format!("{:.2000}", String::from_utf8_lossy(&output.stderr)),
            Err(error) => error.to_string(),
        };
        Err(Error::Tool(format!("`{}` could not compile the program:\n{cause}\n{HOW_TO_GET_ONE}", self.command[0])))
    }
}

/// The processor's model and instruction sets.
fn processor() -> String {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::__cpuid_count as leaf;
            let (basic, extended, more) = (leaf(1, 0), leaf(7, 0), leaf(7, 1));
            format!("{:x?}", [basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx, more.eax])
        }
        target_arch = "aarch64" => {
            use std::arch::is_aarch64_feature_detected as has;
            format!("{:?}", [has!("lse"), has!("fp16"), has!("dotprod"), has!("i8mm"), has!("sha3"), has!("sve"), has!("sve2")])
        }
        _ => String::new(),
    }
}
