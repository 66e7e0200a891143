//! A plan in words and as JSON: first one worker's bases and table, and then the cluster.

use bucketworks_backend::{Constraints, Layout};
use bucketworks_coordinator::schedule::Forecast;
use bytesize::ByteSize;
use serde_json::json;

use super::{LINKS, Question, Tables, fewest};
use crate::{Output, settings::DEFAULT_MAX_POINTS};

impl Question {
    pub(super) fn report(&self, forecast: Forecast, link: f64) -> Output {
        let Forecast { workers, arithmetic, transfer, coordinator_cores, .. } = forecast;
        let (tables, warnings) = (self.tables(&forecast), self.warnings(&forecast));
        let (seconds, memory) = (forecast.seconds(), self.memory_needed(&forecast));
        let store = self.points * self.args.group.point_bytes() as u64;

        let mut lines = self.worker_lines(&forecast, &tables);
        lines.extend([
            String::new(),
            format!("workers {workers}, each with at least {} of memory", ByteSize(memory)),
            format!("store   {}", ByteSize(store)),
            format!("link    {link} Gbit/s, which takes {coordinator_cores} of a coordinator's cores"),
            format!(
                "time    {seconds:.3} s expected with no table: {arithmetic:.3} s of arithmetic and {transfer:.3} s of transfer"
            ),
        ]);
        lines.extend(warnings.iter().map(|warning| format!("warning {warning}")));
        let json = json!({
            "layout": tables.chosen.layout.to_string(), "base_bytes": self.share_bytes(&forecast),
            "table_bytes": tables.chosen.bytes, "gain": tables.chosen.gain,
            "workers": workers, "worker_memory_bytes": memory, "bases_fit": self.fits(&forecast),
            "store_bytes": store, "link_gigabits": link, "coordinator_cores": coordinator_cores,
            "seconds": seconds, "arithmetic_seconds": arithmetic, "transfer_seconds": transfer,
            "warnings": warnings,
        });
        Output { text: lines.join("\n"), json }
    }

    fn worker_lines(&self, forecast: &Forecast, tables: &Tables) -> Vec<String> {
        let Tables { memory, chosen, best } = tables;
        let count = match forecast.points {
            points if points.is_power_of_two() => format!("2^{}", points.ilog2()),
            points => points.to_string(),
        };
        let (group, bytes) = (self.args.group, ByteSize(self.share_bytes(forecast)));
        let each = if forecast.workers > 1 { " for each worker" } else { "" };
        let bases = format!("bases   {count} of {group}{each}, {bytes} on {}", self.machine.name);
        if self.machine.backend.is_none() {
            return vec![bases];
        }
        let mut lines = vec![
            format!("{bases} with {} threads", self.machine.threads),
            format!("layout  {}", chosen.layout),
            format!("memory  {} of {}", ByteSize(chosen.bytes), ByteSize(*memory)),
            format!("gain    {:.2}x expected, on uniform scalars", chosen.gain),
        ];
        if best.layout != chosen.layout {
            lines.push(format!("best    {:.2}x with {}", best.gain, ByteSize(best.bytes)));
        }
        if chosen.layout != Layout::NONE {
            let unasked = match self.args.tables.constraints() == Constraints::default() {
                true => "once its measured gain has repaid the build",
                false => "after three uses, since the method is forced",
            };
            lines.push(format!("built   on `bases prepare`, or {unasked}"));
        }
        lines
    }

    fn warnings(&self, forecast: &Forecast) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some((limit, what)) = self.base_limit().filter(|_| !self.fits(forecast)) {
            let enough = fewest(|workers| self.fits(&self.forecast(workers, LINKS[0])));
            warnings.push(format!(
                "a worker's bases exceed {what}, which is {}, so every job moves them again and takes longer than this{}",
                ByteSize(limit),
                enough.map(|workers| format!("; {workers} workers would hold them")).unwrap_or_default()
            ));
        }
        if let Some(memory) = self.memory.filter(|&memory| memory < self.memory_needed(forecast)) {
            warnings.push(format!("a worker's machine has only {}", ByteSize(memory)));
        }
        if self.args.time.is_none() && forecast.workers < self.args.workers.into() {
            warnings
                .push(format!("one such MSM would use only {} of the workers", forecast.workers));
        }
        if self.points > DEFAULT_MAX_POINTS {
            warnings.push("a coordinator needs a higher `--max-points` for this set".to_owned());
        }
        warnings
    }
}
