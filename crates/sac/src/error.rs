//! Why a program was not compiled or run.

/// Why a program was not compiled or run. Each message gives the place, the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The source cannot be read, or has errors.
    #[error("{0}")]
    Source(String),
    /// Arguments that do not suit the program.
    #[error("{0}")]
    Input(String),
    /// The program stopped while running.
    #[error("{0}")]
    Run(String),
    /// The C compiler is missing or failed, or its result cannot be stored or loaded.
    #[error("{0}")]
    Tool(String),
}

impl Error {
    /// Whether the user's source or arguments are at fault.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Source(_) | Self::Input(_))
    }

    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        Self::Tool(format!("internal error: {cause}\nhelp: this is a bug in strehl; please report it with the program"))
    }
}
