//! How long calls may still wait for tfshim's sake: a hundredth of the command's time so far, for all its launches.
//!
//! Each launch adds what it has spent to the length of one file, which takes no lock. A thread does that, so that no
//! call waits for the disk.
#![expect(clippy::disallowed_methods, reason = "its files are used off the relay's thread")]

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use journal::Journal;
use os::files;
use os::threads::lock;
use tokio::time::Instant;

use crate::worker;

const SHARE: u32 = 100;
/// What each byte of the file stands for.
const UNIT: Duration = Duration::from_micros(50);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct WaitBudget {
    account: Arc<Mutex<Account>>,
    spendings: mpsc::Sender<Duration>,
}

struct Account {
    /// When the command began, or this launch if that is not known.
    began: Instant,
    spent: Duration,
}

impl WaitBudget {
    /// The file's folder is as old as the command.
    pub fn shared_through(file: PathBuf, journal: &Journal) -> Self {
        let (budget, spendings) = Self::new();
        let account = budget.account.clone();
        worker::spawn("wait budget", journal, move || drop(share(&file, &account, &spendings)));
        budget
    }

    pub(super) fn new() -> (Self, mpsc::Receiver<Duration>) {
        let (spendings, receiver) = mpsc::channel();
        let account = Arc::new(Mutex::new(Account { began: Instant::now(), spent: Duration::ZERO }));
        (Self { account, spendings }, receiver)
    }

    pub fn left(&self) -> Duration {
        let account = lock(&self.account);
        (account.began.elapsed() / SHARE).saturating_sub(account.spent)
    }

    pub fn spend(&self, time: Duration) {
        lock(&self.account).spent += time;
        let _ = self.spendings.send(time);
    }
}

fn share(path: &Path, account: &Mutex<Account>, spendings: &mpsc::Receiver<Duration>) -> io::Result<()> {
    let mut file = files::private().create(true).append(true).open(path)?;
    let folder_age = path.parent().and_then(|folder| folder.metadata().ok()?.created().ok()?.elapsed().ok());
    if let Some(began) = folder_age.and_then(|age| Instant::now().checked_sub(age)) {
        lock(account).began = began;
    }
    loop {
        let spent_by_all = UNIT * u32::try_from(file.metadata()?.len()).unwrap_or(u32::MAX);
        let mut known = lock(account);
        known.spent = known.spent.max(spent_by_all);
        drop(known);
        match spendings.recv_timeout(LOOK_EVERY) {
            Ok(time) => file.write_all(&vec![0; time.div_duration_f32(UNIT).ceil() as usize])?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_launch_spends_is_gone_for_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let [one, other] =
            [(); 2].map(|()| WaitBudget::shared_through(folder.path().join("waits"), &Journal::default()));
        one.spend(Duration::from_secs(1));
        let deadline = Instant::now() + Duration::from_secs(60);
        while lock(&other.account).spent.is_zero() && Instant::now() < deadline {
            std::thread::sleep(LOOK_EVERY);
        }
        assert_eq!([one.left(), other.left()], [Duration::ZERO; 2]);
    }
}
