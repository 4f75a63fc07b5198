//! Why a loop cannot start or go on.

use std::fmt::Display;

/// Why a loop cannot start or go on. Each message gives the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] strehl_formats::Error),
    /// Settings or inputs that make no loop, or a port, mirror or device that is not to be had.
    #[error("{0}")]
    Input(String),
    /// A failure while running.
    #[error("{0}")]
    Failed(String),
    /// The caller stopped it before it had a result.
    #[error("interrupted")]
    Stopped,
}

impl ControlError {
    pub(crate) fn input(cause: impl Display, cure: impl Display) -> Self {
        Self::Input(format!("{cause}\nhelp: {cure}"))
    }

    pub(crate) fn failed(doing: impl Display, cause: impl Display) -> Self {
        Self::Failed(format!("{doing}: {cause}"))
    }

    /// The same fault of the input, in the thing called `name`.
    pub(crate) fn of(self, name: impl Display) -> Self {
        if let Self::Input(message) = self { Self::Input(format!("{name}: {message}")) } else { self }
    }

    /// Whether the user's input is at fault, rather than the system.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::File(error) => error.is_bad_input(),
            Self::Input(_) => true,
            Self::Failed(_) | Self::Stopped => false,
        }
    }
}

macro_rules! input_errors {
    ($($type:ty),*) => {$(
        impl From<$type> for ControlError {
            fn from(error: $type) -> Self {
                Self::Input(error.to_string())
            }
        }
    )*};
}
input_errors!(strehl_centroid::CentroidError, strehl_simulate::SimulateError, strehl_wavefront::grid::GridError);

pub(crate) type Result<T> = std::result::Result<T, ControlError>;

/// Returns an input error with this cause and cure, each a format string, unless the condition holds.
macro_rules! require {
    ($condition:expr, $cause:literal, $cure:literal $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ControlError::input(format_args!($cause), format_args!($cure)));
        }
    };
}
pub(crate) use require;
