//! Applies one event after another to a run. Any event may be missing, so none depends on an earlier one being there.

use std::collections::HashMap;

use super::{Call, Command, Launch, Life, Outcome, Run};
use crate::base::clock::Micros;
use crate::journal::Source;
use crate::journal::event::{Entry, Event};
use crate::protocol;

#[derive(Default)]
pub struct Fold {
    pub run: Run,
    positions: HashMap<Source, usize>,
    /// By the launch's position and the call's number.
    open_calls: HashMap<(usize, u32), usize>,
}

impl Fold {
    pub fn apply(&mut self, source: Source, Entry { at, event }: Entry) {
        let life = self.life(source);
        life.include(at);
        if let Event::Ended { exit } = event {
            (life.ended, life.exit) = (true, exit);
        }
        if !self.run.life.ended {
            self.run.life.include(at);
        }
        match (source, event) {
            (_, Event::Lost { events, reason }) => self.run.losses.push((events, reason)),
            (Source::Run, Event::RunStarted(start)) => self.run.start = *start,
            (Source::Run, _) => {}
            (Source::Command(_), event) => apply_to_command(&mut self.run.commands[self.positions[&source]], event),
            (Source::Launch(_), event) => self.apply_to_launch(self.positions[&source], at, event),
        }
    }

    /// Brings what is still open up to `now` if its writer is alive, and otherwise up to its last event.
    pub fn settle(&mut self, live: &[Source], now: Micros) {
        for source in self.positions.keys().copied().chain([Source::Run]).collect::<Vec<_>>() {
            let life = self.life(source);
            life.live = live.contains(&source) && !life.ended;
            if life.live {
                life.include(now);
            }
        }
        for (&(launch, _), &call) in &self.open_calls {
            self.run.calls[call].until = self.run.launches[launch].life.until;
        }
    }

    fn life(&mut self, source: Source) -> &mut Life {
        let Run { commands, launches, life, .. } = &mut self.run;
        match source {
            Source::Run => life,
            Source::Command(number) => {
                let position = *self.positions.entry(source).or_insert_with(|| {
                    commands.push(Command { number, ..Command::default() });
                    commands.len() - 1
                });
                &mut commands[position].life
            }
            Source::Launch(number) => {
                let position = *self.positions.entry(source).or_insert_with(|| {
                    launches.push(Launch { number, ..Launch::default() });
                    launches.len() - 1
                });
                &mut launches[position].life
            }
        }
    }

    fn apply_to_launch(&mut self, position: usize, at: Micros, event: Event) {
        let (launch, calls) = (&mut self.run.launches[position], &mut self.run.calls);
        match event {
            Event::LaunchStarted(start) => launch.start = *start,
            Event::Spawned { pid } => launch.pid = Some(pid),
            Event::Handshake { protocol, tls } => {
                (launch.handshake_at, launch.protocol, launch.tls) = (Some(at), Some(protocol), tls)
            }
            Event::StartFailed(failure) => launch.start_failure = Some(failure),
            Event::ConnectionFailed { with, reason } => launch.connection_failures.push((with, reason)),
            Event::Crash { text } => launch.crash = Some(text),
            Event::ProviderExited(exit) => launch.exit = Some((at, exit)),
            Event::CallStarted { call, method } => {
                if method == protocol::SHUTDOWN {
                    launch.shutdown_at.get_or_insert(at);
                }
                self.open_calls.insert((position, call), calls.len());
                launch.calls.push(calls.len());
                calls.push(Call {
                    id: format!("{}.{call}", launch.id()),
                    launch: position,
                    rpc: protocol::rpc_name(&method).to_owned(),
                    method,
                    subject: Default::default(),
                    address: None,
                    from: at,
                    until: at,
                    end: None,
                    outcome: Outcome::Open,
                });
            }
            Event::CallDescribed { call, subject } => {
                if let Some(&call) = self.open_calls.get(&(position, call)) {
                    calls[call].subject = subject;
                }
            }
            Event::CallEnded(end) => {
                if let Some(call) = self.open_calls.remove(&(position, end.call)).map(|call| &mut calls[call]) {
                    call.outcome = Outcome::of(&call.method, &end, launch.shutdown_at.is_some());
                    (call.until, call.end) = (at, Some(end));
                }
            }
            _ => {}
        }
    }
}

fn apply_to_command(command: &mut Command, event: Event) {
    match event {
        Event::CommandStarted(start) => command.start = *start,
        Event::Untraced { reason } => command.untraced.push(reason),
        _ => {}
    }
}

impl Life {
    fn include(&mut self, at: Micros) {
        self.from = if self.until == 0 { at } else { self.from.min(at) };
        self.until = self.until.max(at);
    }
}
