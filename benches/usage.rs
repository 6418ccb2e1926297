//! What a running process has used, as the kernel counts it.

use std::time::Duration;

use crate::harness::Instance;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    fn file(self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.0)).unwrap()
    }

    pub fn peak_mib(self) -> f64 {
        self.peak_mib_if_alive().unwrap()
    }

    /// One that has ended must not have been waited for yet.
    pub fn peak_mib_if_alive(self) -> Option<f64> {
        let status = self.file("status");
        Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    }

    /// Of its threads whose names start so, and that have not ended.
    pub fn cpu_seconds_of(self, threads: &str) -> f64 {
        let mut nanos = 0.0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.0)).unwrap() {
            let folder = thread.unwrap().path();
            if let [Ok(name), Ok(times)] = ["comm", "schedstat"].map(|file| std::fs::read_to_string(folder.join(file)))
                && name.starts_with(threads)
            {
                nanos += times.split(' ').next().unwrap().parse::<f64>().unwrap();
            }
        }
        nanos / 1e9
    }

    pub fn cpu_seconds(self) -> f64 {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = self.file("stat");
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
    }
}

impl Instance {
    pub fn peak_mib(&self) -> f64 {
        Process(self.id()).peak_mib()
    }

    pub fn cpu_seconds(&self) -> f64 {
        Process(self.id()).cpu_seconds()
    }

    /// The share of a core that it uses during the next `period`.
    pub fn load_over(&self, period: Duration) -> f64 {
        let before = self.cpu_seconds();
        std::thread::sleep(period);
        (self.cpu_seconds() - before) / period.as_secs_f64()
    }
}
