//! All that is slow or may fail, before the first frame.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rtrb::RingBuffer;

use super::hot::Hot;
use super::pipeline::Pipeline;
use super::placement::{Placement, Waiter};
use super::remote::{Desk, Remote, Workshop};
use super::status::{Sight, Tally};
use super::supervisor::{State, Supervisor};
use super::{Loop, RunOptions, page};
use crate::calibration::{StoredCalibration, measure};
use crate::camera::{Lighting, Pace};
use crate::cluster::{Network, Team, share};
use crate::config::{Endpoint, LoopFile};
use crate::cores;
use crate::engine::{Backend, EnginePlan, Law, gpu};
use crate::error::{ControlError, Result, require};
use crate::latency::Timings;
use crate::rig::{Operator, Rig};
use crate::sensor::{Front, SensorModel};
use crate::telemetry::{Description, Recorder, Spool};
use crate::weights::{Origin, Shape, Weights};

/// A played camera leaves the loop this many times the time that its work takes.
const HEADROOM: f64 = 1.5;
/// About what it costs to receive one packet.
const PACKET_S: f64 = 2e-6;

pub(super) fn start(file: &LoopFile, options: &RunOptions, operator: &Operator) -> Result<Loop> {
    let network = options.network.clone();
    check(file, network.is_some())?;
    let (rank, ranks) = network.as_ref().map_or((0, 1), |network| (network.rank(), network.ranks()));
    let (own, placement) = (share(file.sensors.len(), rank, ranks)?, Placement::choose(&file.compute, ranks > 1)?);
    let stored = file
        .control
        .calibration
        .as_ref()
        .map(|path| StoredCalibration::open(&file.folder.join(path), file))
        .transpose()?;
    let maps = stored.as_ref().map(|stored| stored.maps(own.clone())).transpose()?;
    let mut rig = Rig::open(file, own, maps.unwrap_or_default(), operator)?;
    let listener = (rank == 0).then(|| page::listen(file)).transpose()?;
    let spool =
        options.out.as_ref().filter(|_| rank == 0).map(|folder| Spool::create(folder, &file.inputs())).transpose()?;

    let (models, shape, mut weights) = load(&mut rig, stored.as_ref(), network.as_deref())?;
    let mut front = Front::plan(&models, weights.lead())?;
    front.set_reference(&weights.reference);
    let plan = engine_plan(&mut rig, &front, &placement)?;
    let composed = weights.compose(&weights.matrix, weights.gains.as_deref(), &front.places)?;
    weights.keep(None, None);
    let (engine, stager) = plan.build(composed.view())?;
    drop(composed);

    let description = Description::new(file, &models, &shape, &rig.described, weights.delay_frames);
    let (tap, recorder) = spool.map(|spool| Recorder::start(spool, &description, operator)).transpose()?.unzip();
    let ((orders, their_orders), (their_returns, returns), (tellings, events)) =
        (RingBuffer::new(1), RingBuffer::new(1), RingBuffer::new(256));
    let open_loop_delay = weights.delay_frames.filter(|_| weights.lead() > 0);
    let remote = Arc::new(Remote {
        desk: Mutex::new(Desk { orders, returns, timings: Timings::default() }),
        workshop: (ranks == 1).then(|| Mutex::new(Workshop { weights, stager, places: front.places.clone() })),
        blank: Sight::new(&rig.cameras.frames, [shape.commands, shape.all_slopes()]),
        science: rig.player.as_ref().and_then(|player| player.scene.science()),
        halt: Arc::default(),
    });
    let server = listener.map(|listener| page::serve(listener, Arc::clone(&remote), description)).transpose()?;
    let state = if options.close || !file.drives_hardware() { State::Closed } else { State::Open };
    let frames = file.run.frames.or(rig.player.as_ref().and_then(|player| player.scene.length()));
    let mut hot = Hot {
        pipeline: Pipeline::new(front, engine, shape.commands, open_loop_delay),
        supervisor: Supervisor::new(state, Duration::from_secs_f64(1e-3 * file.safety.hold_ms), tellings),
        waiter: Waiter::new(placement.polls),
        team: network.clone().map(|network| Team::new(network, &shape)).transpose()?,
        tap,
        orders: their_orders,
        returns: their_returns,
        halt: Arc::clone(&remote.halt),
        limit: frames.filter(|&frames| frames > 0).unwrap_or(u64::MAX),
        law: Law { gain: file.control.gain, leak: file.control.leak },
        tally: Tally::default(),
        timings: Timings::default(),
        corrected_ns: file.is_live().then_some([0; 2]),
        rig,
    };
    let (ready, readiness) = mpsc::channel();
    let thread = cores::spawn("strehl-loop", placement.own, move || {
        warm_up(&mut hot, network.as_deref(), placement.camera)?;
        let _ = ready.send(());
        hot.run()
    })?;
    let mut running = Loop { remote, thread: Some(thread), events, recorder, server, operator: operator.clone() };
    match readiness.recv() {
        Ok(()) => Ok(running),
        Err(_) => Err(running.finish().err().unwrap_or(ControlError::Stopped)),
    }
}

/// Refuses what can be seen to be wrong before any device is opened.
fn check(file: &LoopFile, has_ranks: bool) -> Result<()> {
    file.check()?;
    if file.compute.backend == Backend::Cuda {
        gpu::name()?;
    }
    let is_simulated = file.sensors[0].input.is_none();
    require!(
        !(is_simulated && file.drives_hardware()),
        "a sensor has no `input`, but the mirror is real",
        "name its camera; `strehl loop camera` plays a simulated one",
    );
    require!(
        is_simulated || file.control.calibration.is_some() || file.control.matrix.is_some(),
        "the loop has no matrix",
        "measure one with `strehl loop calibrate` and name that file as `calibration` under [control], or give your own as `matrix`",
    );
    require!(
        !(has_ranks && file.control.pseudo_open_loop),
        "pseudo open loop does not run on several ranks",
        "run it in one process, or turn it off",
    );
    require!(
        !(has_ranks && file.drives_hardware()) || file.safety.watchdog.is_some(),
        "when a rank dies all are killed, and none could make the mirror safe",
        "add `watchdog = \"127.0.0.1:7100\"` under [safety], and run `strehl loop watchdog` on the mirror's side",
    );
    Ok(())
}

/// This process's sensors and its part of the matrix: stored, measured, or the lab's own.
fn load(
    rig: &mut Rig,
    stored: Option<&StoredCalibration>,
    network: Option<&dyn Network>,
) -> Result<(Vec<SensorModel>, Shape, Weights)> {
    let (file, own) = (rig.file.clone(), rig.own.clone());
    let must_measure = stored.is_none() && file.control.matrix.is_none() && rig.is_simulated();
    let measured = must_measure.then(|| measure(rig)).transpose()?;
    let models = match (stored, &measured) {
        (Some(stored), _) => stored.facts.sensors[own.clone()].to_vec(),
        (None, Some(measured)) => measured.sensors().to_vec(),
        (None, None) => rig.learn()?,
    };
    for (model, frame) in models.iter().zip(&rig.cameras.frames) {
        let ([width, height], (rows, columns)) = (model.size_px, frame.dim());
        require!(
            [columns, rows] == model.size_px,
            "the calibration is for frames of {width}×{height} pixels, but these are {columns}×{rows}",
            "use the same binning and region, or calibrate anew",
        );
    }
    if stored.is_some() && rig.player.is_some() {
        // The warm-up times the work on a real frame.
        rig.record(Lighting::Calm, 1, |_| {})?;
    }
    let mut pairs = vec![0.0; file.sensors.len()];
    pairs[own.clone()].iter_mut().zip(&models).for_each(|(pairs, model)| *pairs = model.sites.len() as f32);
    network.iter().for_each(|network| network.sum(&mut pairs));
    let commands = rig.described.iter().map(|mirror| mirror.flat.len()).sum();
    let shape = Shape { commands, pairs: pairs.iter().map(|&pairs| pairs as usize).collect(), own };
    let origin = match (stored, measured) {
        (Some(stored), _) => Origin::Stored(stored),
        (None, Some(measured)) => Origin::Measured(Box::new(measured)),
        (None, None) if file.control.matrix.is_none() => Origin::Geometry(&models, &rig.described),
        (None, None) => Origin::Nothing,
    };
    let weights = Weights::load(&file, shape.clone(), origin)?;
    Ok((models, shape, weights))
}

fn engine_plan(rig: &mut Rig, front: &Front, placement: &Placement) -> Result<EnginePlan> {
    let (keys, period_s) = (&rig.file.compute, rig.file.run.rate_hz.recip());
    let mut plan = EnginePlan {
        breaks: front.breaks(),
        helpers: placement.helpers.clone(),
        polling: Duration::from_secs_f64(if placement.polls { 2.0 * period_s } else { 0.0 }),
        gpus: keys.gpus.clone(),
        ..EnginePlan::new(keys.backend, rig.file.control.precision)
    };
    // A stream's pixels come as floats, and whole, so its slopes are made here.
    let is_stream = matches!(rig.file.sensors[0].input, Some(Endpoint::Stream(_)));
    if keys.raw_pixels && keys.backend == Backend::Cuda && !is_stream {
        let unfit = || {
            ControlError::input("`raw_pixels` is for a single pyramid sensor, without pseudo open loop", "turn it off")
        };
        plan.pyramid = Some(front.raw_pyramid(&rig.cameras).ok_or_else(unfit)?);
        rig.cameras.raw = Some(vec![0; rig.cameras.frames[0].len()]);
    }
    Ok(plan)
}

/// On the loop's own core: warms it up, and starts this process's camera at a rate that every rank keeps up with.
fn warm_up(hot: &mut Hot, network: Option<&dyn Network>, camera_core: Option<usize>) -> Result<()> {
    let rig = &mut hot.rig;
    let packets = rig.file.playback.packets * rig.own.len();
    let mut work_s = [(hot.pipeline.warm_up(&mut rig.cameras)?.as_secs_f64() + PACKET_S * packets as f64) as f32];
    // A sum, since ranks may share cores.
    network.iter().for_each(|network| network.sum(&mut work_s));
    let (work_s, asked_hz) = (f64::from(work_s[0]), rig.file.run.rate_hz);
    let is_timed = rig.file.sensors[0].input.is_none() && !rig.is_simulated();
    let rate_hz = if is_timed { asked_hz.min((HEADROOM * work_s).recip()) } else { asked_hz };
    if rate_hz < asked_hz {
        let work_us = 1e6 * work_s;
        (rig.operator.say)(&format!(
            "a frame takes {work_us:.0} µs here, so the camera is slowed from {asked_hz} to {rate_hz:.0} Hz"
        ));
    }
    let is_recording = rig.player.as_ref().is_some_and(|player| player.scene.length().is_some());
    hot.tally.played_hz = (is_timed || is_recording).then_some(asked_hz);
    // No frame of a recording may be lost. A rendered one may be read out while the last is worked on.
    let lead = if is_timed {
        1
    } else if is_recording {
        0
    } else {
        u32::MAX
    };
    let pace = Pace { lighting: Lighting::Sky, rate_hz, catches_up: network.is_some() && is_timed, lead, frames: 0 };
    rig.play(pace, camera_core)
}
