//! `pbot serve`: owning a workspace, and deciding when to leave.

use super::folder::{Folder, is_own_user};
use super::protocol::{Greeting, Response, Welcome, Writer, split};
use super::service::{Parting, Purpose, Service};
use super::stores::OWNER_ELSEWHERE;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::signals::Signals;
use crate::terminal;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::net::UnixStream;

/// As if killed along with the command.
const ORPHANED: i32 = 128 + 9;
const STANDBY_PAUSE: Duration = Duration::from_secs(1);

enum Departure {
    Gone,
    /// It awaits word of whether the owner is leaving too.
    Bye(Writer),
    /// It awaits the end of its connection.
    Stop(Writer),
}

/// Started by hand, an owner stays until it is stopped. A `tethered` one has its command on standard
/// input, and leaves when no command is connected and nothing is live.
pub async fn serve(context: &Context, tethered: bool) -> Result<()> {
    own(context, tethered, &mut Signals::for_server()?).await
}

async fn own(context: &Context, tethered: bool, signals: &mut Signals) -> Result<()> {
    let folder = Folder::of(&context.root);
    let tether = tethered.then(take_tether).transpose().coded("HOST_ERROR")?;
    let Some(lock) = folder.try_lock().coded("STORAGE_FAILED")? else {
        // A tethered command takes silence as its cue to look for the owner again.
        return tether
            .map(drop)
            .ok_or(Failure::new("CONFLICT", "this workspace already has an owner; `pbot stop` ends it"));
    };
    let opened =
        async { Ok((Service::open(context, Purpose::Work).await?, folder.listen(&lock).coded("HOST_ERROR")?)) };
    let ((service, listener), tether) = match (opened.await, tether) {
        (Ok(opened), tether) => (opened, tether),
        (Err(failure), None) => return Err(failure),
        (Err(failure), Some(tether)) => {
            split(tether).1.send(&Welcome::Err(failure)).await;
            return Ok(());
        }
    };
    service.is_tethered.store(tethered, Ordering::SeqCst);
    if !tethered {
        terminal::note(&format!("Serving {}. Stop with Ctrl-C or `pbot stop`.", context.root.display()));
    }

    let mut connections: FuturesUnordered<_> =
        tether.into_iter().map(|stream| attend(&service, stream, true)).collect();
    let mut live = service.host.live();
    let mut outcome = Ok(());
    let last_connection = loop {
        let mut parting = None;
        tokio::select! {
            biased;
            Some(departure) = connections.next() => match departure {
                Departure::Gone => {}
                Departure::Bye(writer) => parting = Some(writer),
                Departure::Stop(writer) => break Some(writer),
            },
            Ok((stream, _)) = listener.accept() => {
                connections.extend(is_own_user(&stream).then(|| attend(&service, stream, false)));
            }
            changed = live.changed() => if changed.is_err() { break None },
            reason = service.tenure.ended() => {
                outcome = Err(Failure::new("STORAGE_FAILED", reason));
                break None;
            }
            () = signals.next() => break None,
        }
        let is_leaving = tethered && connections.is_empty() && !*live.borrow();
        if let Some(writer) = &mut parting {
            writer.send(&Response::Bye { is_leaving }).await;
        }
        if is_leaving {
            break parting;
        }
    };
    folder.remove_socket();
    drop((listener, connections));
    service.host.stop().await;
    // Lets the cancelled calls end their processes.
    tokio::task::yield_now().await;
    drop((service, lock, last_connection));
    outcome
}

/// `pbot serve --standby`: takes the workspace as soon as it has no live owner, and again after losing it.
pub async fn stand_by(context: &Context) -> Result<()> {
    let mut last_said = String::new();
    let mut signals = Signals::for_server()?;
    loop {
        match own(context, false, &mut signals).await {
            Err(Failure { code, message }) if ["CONFLICT", OWNER_ELSEWHERE, "STORAGE_FAILED"].contains(&&*code) => {
                if message != last_said {
                    terminal::note(&format!("Standing by: {message}"));
                }
                last_said = message;
            }
            outcome => return outcome,
        }
        if tokio::time::timeout(STANDBY_PAUSE, signals.next()).await.is_ok() {
            return Ok(());
        }
    }
}

fn take_tether() -> anyhow::Result<UnixStream> {
    // Out of the command's session, so that Ctrl-C and a closed terminal reach the command alone.
    rustix::process::setsid()?;
    let stream = std::os::unix::net::UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    stream.set_nonblocking(true)?;
    Ok(UnixStream::from_std(stream)?)
}

async fn attend(service: &Service, stream: UnixStream, is_tether: bool) -> Departure {
    let (mut reader, mut writer) = split(stream);
    let parting = match reader.next().await {
        None => Parting::Lost,
        Some(Greeting::Stop) => return Departure::Stop(writer),
        Some(Greeting::Hello { build, component }) => {
            let welcome = service.welcome(&build, component.as_deref());
            writer.send(&welcome).await;
            if welcome.is_ok() { service.converse(&mut reader, &mut writer, is_tether).await } else { Parting::Lost }
        }
    };
    if is_tether && service.is_tethered.swap(false, Ordering::SeqCst) && parting == Parting::Lost {
        std::process::exit(ORPHANED);
    }
    if parting == Parting::Bye { Departure::Bye(writer) } else { Departure::Gone }
}
