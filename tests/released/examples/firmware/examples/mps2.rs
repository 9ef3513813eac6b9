//! The firmware for Arm's MPS2 board with a Cortex-M4 (AN386), which QEMU emulates.
//!
//! UART 0 takes records and gives answers, UART 1 takes the heartbeat, and LED 0 stands for the
//! line that enables the actuators. It is off at reset, and stays off after an alarm.
#![no_std]
#![no_main]

use core::fmt::{self, Write};
use cortex_m::peripheral::{SYST, syst::SystClkSource};
use tercet_firmware::{Alarm, Auditor, Confirmed, Heartbeat};

const CLOCK_HZ: u32 = 25_000_000;
const BAUD: u32 = 115_200;
const TICK_MS: u32 = 10;

const ENABLE: Register = Register(0x4002_8000);
const VOTES: Uart = Uart(0x4000_4000);
const BEATS: Uart = Uart(0x4000_5000);

struct Register(usize);

impl Register {
    fn read(&self) -> u32 {
        // SAFETY: each address in this file is a register of the board, which no Rust object uses.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    fn write(&self, value: u32) {
        // SAFETY: as for `read`.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}

/// A CMSDK UART, by the address of its data register.
#[derive(Clone, Copy)]
struct Uart(usize);

impl Uart {
    const STATE: usize = 4;
    const CONTROL: usize = 8;
    const DIVIDER: usize = 16;
    const SENDER: u32 = 1;
    const RECEIVER: u32 = 2;

    fn start(self) {
        Register(self.0 + Self::DIVIDER).write(CLOCK_HZ / BAUD);
        Register(self.0 + Self::CONTROL).write(Self::SENDER | Self::RECEIVER);
    }

    fn is_full(self, side: u32) -> bool {
        Register(self.0 + Self::STATE).read() & side != 0
    }

    fn receive(self) -> Option<u8> {
        self.is_full(Self::RECEIVER).then(|| Register(self.0).read() as u8)
    }
}

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            while self.is_full(Self::SENDER) {}
            Register(self.0).write(byte.into());
        }
        Ok(())
    }
}

fn say(line: fmt::Arguments<'_>) {
    let _ = writeln!({ VOTES }, "{line}");
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let Some(cortex_m::Peripherals { SYST: mut clock, .. }) = cortex_m::Peripherals::take() else {
        stay_safe()
    };
    clock.set_clock_source(SystClkSource::Core);
    clock.set_reload(CLOCK_HZ / 1000 * TICK_MS - 1);
    clock.clear_current();
    clock.enable_counter();
    [VOTES, BEATS].into_iter().for_each(Uart::start);
    say(format_args!("ready"));

    let Err(Alarm(kind, reason)) = watch(clock);
    ENABLE.write(0);
    say(format_args!("safe state: {kind}: {reason}"));
    stay_safe()
}

fn watch(mut clock: SYST) -> Result<core::convert::Infallible, Alarm> {
    let (mut heartbeat, mut auditor) = (Heartbeat::default(), Auditor::default());
    let mut enabled = false;
    loop {
        BEATS.receive().into_iter().for_each(|byte| heartbeat.hear(byte));
        if clock.has_wrapped() {
            heartbeat.wait(TICK_MS)?;
        }
        if heartbeat.has_begun() && !enabled {
            enabled = true;
            ENABLE.write(1);
            say(format_args!("enabled"));
        }
        if let Some(byte) = VOTES.receive()
            && let Some(Confirmed { launch, answer }) = auditor.hear(byte)?
        {
            match answer {
                Some(answer) => say(format_args!("launch {launch}: {answer}")),
                None => say(format_args!("launch {launch}: no result")),
            }
        }
    }
}

fn stay_safe() -> ! {
    loop {
        ENABLE.write(0);
        cortex_m::asm::wfi();
    }
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    stay_safe()
}

#[cortex_m_rt::exception(trampoline = false)]
unsafe fn HardFault() -> ! {
    stay_safe()
}
