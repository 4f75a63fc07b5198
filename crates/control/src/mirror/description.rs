//! A mirror as its section of the loop file describes it, checked.

use std::path::Path;

use ndarray::Array2;
use strehl_formats::Pair;
use strehl_simulate::telescope::nearest_the_centre;

use crate::arrays::{read_mask, read_numbers, sites};
use crate::config::{self, LoopFile};
use crate::engine::MOST_VALUES;
use crate::error::{ControlError, Result, require};

/// The stroke of a mirror that is not real, and states none.
const UNREAL_STROKE: f64 = 1e6;
/// A smaller slew or difference, as a share of the stroke, would be lost in rounding.
const FINEST_LIMIT: f32 = 1e-4;

#[derive(Clone, Debug)]
pub(crate) struct Mirror {
    /// Where the actuators are, in row order. One row, if their places are unknown.
    pub grid: Array2<bool>,
    pub unit: String,
    pub metres_per_unit: Option<f64>,
    pub flat: Vec<f32>,
    pub stroke: [f32; 2],
    pub slew: f32,
    pub neighbour_difference: f32,
    pub dead: Vec<usize>,
}

impl Mirror {
    /// Every mirror of a loop.
    pub fn all(file: &LoopFile) -> Result<Vec<Self>> {
        let named =
            |(number, keys)| Self::new(keys, &file.folder).map_err(|error| error.of(format_args!("mirror {number}")));
        file.mirrors.iter().enumerate().map(named).collect()
    }

    fn new(keys: &config::Mirror, folder: &Path) -> Result<Self> {
        let needed = [
            ("unit", keys.unit.is_some()),
            ("stroke", keys.stroke.is_some()),
            ("slew", keys.slew.is_some()),
            ("neighbour_difference", keys.neighbour_difference.is_some()),
            ("dead", keys.dead.is_some()),
        ];
        let missing = Vec::from_iter(needed.iter().filter(|key| !key.1).map(|key| key.0)).join("`, `");
        require!(
            keys.output.is_none() || missing.is_empty(),
            "a real mirror needs its limits, and this one lacks `{missing}`",
            "take them from its data sheet; `inf` means no slew or neighbour limit, and `dead = []` no dead actuator",
        );
        let (grid, unit) = (grid(keys, folder)?, keys.unit.clone().unwrap_or_default());
        let count = grid.iter().filter(|is_used| **is_used).count();
        let flat = match &keys.flat {
            Some(flat) => read_numbers(flat, folder, count, ["flat", "actuator"])?,
            None => vec![0.0; count],
        };
        let Pair([low, high]) = keys.stroke.unwrap_or(Pair([UNREAL_STROKE; 2]));
        let named = [("m", 1.0), ("mm", 1e-3), ("um", 1e-6), ("µm", 1e-6), ("nm", 1e-9)];
        let mirror = Self {
            grid,
            metres_per_unit: keys.metres_per_unit.or(named.iter().find(|name| name.0 == unit).map(|name| name.1)),
            unit,
            flat,
            stroke: [if low == high { -high } else { low } as f32, high as f32],
            slew: keys.slew.unwrap_or(f32::INFINITY),
            neighbour_difference: keys.neighbour_difference.unwrap_or(f32::INFINITY),
            dead: keys.dead.clone().unwrap_or_default(),
        };
        require!(
            mirror.neighbour_difference == f32::INFINITY || keys.mask.is_some() || keys.across.is_some(),
            "`neighbour_difference` needs to know which actuators are neighbours",
            "give `across` or `mask`",
        );
        mirror.check()?;
        Ok(mirror)
    }

    fn check(&self) -> Result<()> {
        let ([low, high], count) = (self.stroke, self.flat.len());
        require!(
            low < high && (high - low).is_finite(),
            "the stroke is from {low} to {high}",
            "give two finite numbers, the least first"
        );
        let finest = FINEST_LIMIT * low.abs().max(high.abs());
        for (name, limit) in [("slew", self.slew), ("neighbour_difference", self.neighbour_difference)] {
            require!(limit >= finest, "`{name}` is {limit}", "with this stroke it must be at least {finest}");
        }
        let size = self.metres_per_unit.unwrap_or(1.0);
        require!(size.is_normal(), "`metres_per_unit` is {size}", "give the motion for a command of one");
        for dead in &self.dead {
            require!(*dead < count, "there is no actuator {dead} to be dead", "its {count} are numbered from 0");
        }
        for (actuator, flat) in self.flat.iter().enumerate() {
            require!(
                (low..=high).contains(flat),
                "the flat puts actuator {actuator} at {flat}, outside the stroke",
                "give a `flat` from {low} to {high}",
            );
        }
        for [first, second] in self.neighbours() {
            let difference = (self.flat[first] - self.flat[second]).abs();
            require!(
                difference <= self.neighbour_difference,
                "the flat sets neighbours {first} and {second} {difference} apart, over their limit",
                "check the flat's order and unit",
            );
        }
        Ok(())
    }

    /// Each pair of actuators side by side in a row, then each in a column.
    pub fn neighbours(&self) -> Vec<[usize; 2]> {
        let sites = sites(&self.grid);
        let beside = |[right, down]: [i32; 2]| {
            let find = |[x, y]: [i32; 2]| sites.binary_search_by_key(&(y + down, x + right), |&[x, y]| (y, x)).ok();
            Vec::from_iter(sites.iter().enumerate().filter_map(|(first, &site)| Some([first, find(site)?])))
        };
        [beside([1, 0]), beside([0, 1])].concat()
    }
}

fn grid(keys: &config::Mirror, folder: &Path) -> Result<Array2<bool>> {
    let across = keys.across.unwrap_or(1);
    let wanted = keys.actuators.unwrap_or(across.saturating_mul(across));
    require!(
        (1..=MOST_VALUES).contains(&wanted) && (1..=1024).contains(&across),
        "it has {wanted} actuators, {across} across",
        "give from 1 to {MOST_VALUES}, and at most 1024 across",
    );
    let grid = match (&keys.mask, keys.across, keys.actuators) {
        (Some(mask), ..) => read_mask(&folder.join(mask))?,
        (None, Some(across), _) => nearest_the_centre(across, wanted),
        (None, None, Some(count)) => Array2::from_elem((1, count), true),
        _ => return Err(ControlError::input("its size is not given", "give `actuators`, `across` or `mask`")),
    };
    let found = grid.iter().filter(|is_used| **is_used).count();
    require!(
        keys.actuators.is_none_or(|given| given == found),
        "`actuators` is {wanted}, but its grid holds {found}",
        "check `across` or `mask`",
    );
    Ok(grid)
}
