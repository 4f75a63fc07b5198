//! Why a job failed, in words that serve the program and Python alike.

use std::fmt::Display;

use strehl_control::ControlError;

/// Why a job failed. Each message names the input, the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written.
    #[error(transparent)]
    File(#[from] strehl_formats::Error),
    /// Frames or settings that give no result.
    #[error("{0}")]
    Input(String),
    /// A failure while running.
    #[error("{0}")]
    Failed(String),
    /// Results cannot be printed.
    #[error("cannot print the results: {0}")]
    Output(#[from] std::io::Error),
    /// The caller stopped the job.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// A fault of the input called `name`.
    pub fn of(name: impl Display, cause: impl Display) -> Self {
        Self::Input(format!("{name}: {cause}"))
    }

    /// Whether the user's input is at fault, rather than the system.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::File(error) => error.is_bad_input(),
            Self::Input(_) => true,
            Self::Failed(_) | Self::Output(_) | Self::Interrupted => false,
        }
    }
}

impl From<ControlError> for Error {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::File(error) => Self::File(error),
            ControlError::Input(message) => Self::Input(message),
            ControlError::Stopped => Self::Interrupted,
            other => Self::Failed(other.to_string()),
        }
    }
}

macro_rules! input_errors {
    ($($type:ty),*) => {$(
        impl From<$type> for Error {
            fn from(error: $type) -> Self {
                Self::Input(error.to_string())
            }
        }
    )*};
}
input_errors!(strehl_centroid::CentroidError, strehl_simulate::SimulateError, strehl_wavefront::WavefrontError);
