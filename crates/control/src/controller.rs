//! The matrix and the leaky integrator alone, for a caller that has its own slopes and mirror.

use ndarray::ArrayView2;

use crate::engine::{Engine, EnginePlan, Law, Stager};
use crate::error::{Result, require};

/// `c ← (1 − leak) c − gain · matrix · slopes`, from `c = 0`.
pub struct Controller {
    /// The gain and leak of the next step.
    pub law: Law,
    engine: Box<dyn Engine>,
    stager: Stager,
    slopes: Vec<f32>,
    commands: Vec<f32>,
}

impl Controller {
    /// Copies `matrix`, which is `[command, slope]`, into the form that `plan` asks for.
    pub fn plan(matrix: ArrayView2<f32>, law: Law, plan: &EnginePlan) -> Result<Self> {
        let (engine, stager) = plan.build(matrix)?;
        Ok(Self { law, engine, stager, slopes: vec![0.0; matrix.ncols()], commands: vec![0.0; matrix.nrows()] })
    }

    /// Takes one frame's slopes, and gives the new commands. Allocates nothing.
    ///
    /// A slope that is NaN or infinite, as a lost spot's is, counts as zero.
    pub fn step(&mut self, slopes: &[f32]) -> Result<&[f32]> {
        let (given, planned) = (slopes.len(), self.slopes.len());
        require!(
            given == planned,
            "there are {given} slopes, but the matrix has {planned} columns",
            "give one a column"
        );
        strehl_compute::dispatch(
            #[inline(always)]
            || {
                for (kept, &slope) in self.slopes.iter_mut().zip(slopes) {
                    *kept = if slope.is_finite() { slope } else { 0.0 };
                }
            },
        );
        self.engine.begin(self.law, &self.commands);
        self.engine.feed(&self.slopes);
        self.engine.finish(&mut self.commands)?;
        Ok(&self.commands)
    }

    /// The last commands.
    pub fn commands(&self) -> &[f32] {
        &self.commands
    }

    /// Sets the commands to zero.
    pub fn reset(&mut self) {
        self.commands.fill(0.0);
    }

    /// Replaces the matrix by another of the same shape, and keeps the commands.
    pub fn set_matrix(&mut self, matrix: ArrayView2<f32>) -> Result<()> {
        self.engine.swap(&mut (self.stager)(matrix)?);
        Ok(())
    }
}
