//! The live page and the calls behind it, which the command line and Python make too.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::Arc;

use serde::Serialize;
use strehl_report::live::{self, Server};

use super::{Change, Remote, Status};
use crate::config::LoopFile;
use crate::error::{ControlError, Result};
use crate::telemetry::Description;

/// The live page's port, unless another is given.
pub const DEFAULT_PORT: u16 = 8750;

/// A loop with no hardware and no port of its own takes any that is free. One with hardware must be where it is expected.
pub(super) fn listen(file: &LoopFile) -> Result<TcpListener> {
    let port = file.run.port.unwrap_or(DEFAULT_PORT);
    let is_free_to_move = file.run.port.is_none() && !file.drives_hardware();
    live::listen(port).or_else(|error| if is_free_to_move { live::listen(0) } else { Err(error) }).map_err(|error| {
        let cause = if error.kind() == ErrorKind::AddrInUse { "it is in use".into() } else { error.to_string() };
        ControlError::input(
            format_args!("the live page cannot have port {port}: {cause}"),
            "stop the other program, or choose another with --port",
        )
    })
}

pub(super) fn serve(listener: TcpListener, remote: Arc<Remote>, description: Description) -> Result<Server> {
    fn json(value: Result<impl Serialize>) -> std::result::Result<String, String> {
        value.map(|value| serde_json::to_string(&value).expect("plain data")).map_err(|error| error.to_string())
    }
    let calls = move |name: &str, body: &str| match name {
        "status" => json(remote.status()),
        "view" => json(remote.view()),
        "layout" => json(Ok(&description)),
        "set" => json(remote.change(&serde_json::from_str(body).map_err(|error| error.to_string())?)),
        _ => Err("the calls are status, view, layout and set".into()),
    };
    let page = include_str!("page.html").replace("/* the reports' style */", live::STYLE);
    Server::start(listener, page, Arc::new(calls)).map_err(|error| ControlError::failed("no live page", error))
}

/// The controls of a loop that another process of this machine runs.
#[derive(Clone, Copy, Debug)]
pub struct Client {
    /// The port of that loop's live page.
    pub port: u16,
}

impl Client {
    /// The loop's state and counts.
    pub fn status(self) -> Result<Status> {
        self.parsed(&self.call("status", "{}")?)
    }

    /// Makes a change. Its paths must be absolute, or start from the loop file's folder.
    pub fn change(self, change: &Change) -> Result<Status> {
        // JSON would turn a NaN into "no change".
        crate::config::loop_law(change.gain.unwrap_or(0.0), change.leak.unwrap_or(0.0))?;
        let json = serde_json::to_string(change).map_err(|error| ControlError::input(error, "rename the file"))?;
        self.parsed(&self.call("set", &json)?)
    }

    /// Makes the call `status`, `view`, `layout` or `set`, with JSON both ways.
    pub fn call(self, name: &str, json: &str) -> Result<String> {
        live::call(self.port, name, json).map_err(|error| self.absent(error))?.map_err(ControlError::Input)
    }

    fn parsed(self, json: &str) -> Result<Status> {
        serde_json::from_str(json).map_err(|error| self.absent(error))
    }

    fn absent(self, error: impl std::fmt::Display) -> ControlError {
        ControlError::input(
            format_args!("no loop answers on port {}: {error}", self.port),
            "start one with `strehl loop run`, or give its port",
        )
    }
}
