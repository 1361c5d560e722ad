//! Runs a command in a pseudo-terminal, and types into it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use super::eventually;

pub struct Terminal {
    pub child: Child,
    keyboard: File,
    /// What has been shown and not yet waited for.
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let size = nix::pty::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = nix::pty::openpty(&size, None).unwrap();
        command
            .env("TERM", "xterm")
            .stdin(pty.slave.try_clone().unwrap())
            .stdout(pty.slave.try_clone().unwrap())
            .stderr(pty.slave);
        // SAFETY: both are plain system calls. They make it the terminal whose Ctrl-C reaches the command.
        unsafe {
            command.pre_exec(|| {
                Ok(nix::unistd::setsid()
                    .and(nix::errno::Errno::result(nix::libc::ioctl(0, nix::libc::TIOCSCTTY, 0)))
                    .map(drop)?)
            })
        };
        let (keyboard, screen) = (File::from(pty.master), Arc::<Mutex<String>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&buffer[..length]));
            }
        });
        Self { child: command.spawn().unwrap(), keyboard, screen }
    }

    pub fn after(&mut self, shown: &str, keys: &str) {
        eventually(shown, || {
            let mut screen = self.screen.lock().unwrap();
            screen.find(shown).map(|start| drop(screen.drain(..start + shown.len())))
        });
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}
