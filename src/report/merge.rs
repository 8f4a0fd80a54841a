//! Reads the reports of several runs or shards, and makes one of them.

use std::{
    collections::{BTreeMap, HashMap},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{FORMAT, JSON, Outcome, Report, Shard, require::covers};

/// The reports in some folders.
#[derive(Default)]
pub struct Runs {
    found: Vec<(PathBuf, Report)>,
    /// The folders that were named and hold none.
    empty: Vec<PathBuf>,
}

impl Runs {
    /// A folder with no report of its own stands for those directly below it, `output` aside.
    pub fn read(folders: &[PathBuf], output: &Path) -> Result<Self, String> {
        let (mut runs, output, mut seen) = (Self::default(), output.canonicalize().ok(), Vec::new());
        let is_output = |folder: &Path| output.is_some() && folder.canonicalize().ok() == output;
        for folder in folders {
            let mut holders = vec![folder.clone()];
            if !folder.join(JSON).exists() {
                holders = match folder.read_dir() {
                    Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
                    Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                    Err(error) => return Err(format!("cannot read the folder {}: {error}", folder.display())),
                };
                holders.retain(|below| below.join(JSON).exists() && !is_output(below));
                holders.sort();
            } else if is_output(folder) {
                return Err(format!("the merged report would replace the one in {}", folder.display()));
            }
            if holders.is_empty() {
                runs.empty.push(folder.clone());
            }
            for holder in holders {
                if !seen.contains(&holder.canonicalize().ok()) {
                    seen.push(holder.canonicalize().ok());
                    runs.found.push((holder.clone(), read(&holder.join(JSON))?));
                }
            }
        }
        Ok(runs)
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// It fails unless every run is there, has finished, and has passed.
    pub fn merge(self) -> Report {
        let mut merged = Report { finished: true, ..Report::new() };
        let mut problems: Vec<_> = self
            .empty
            .iter()
            .map(|folder| format!("{} holds no {JSON}: its run is missing", folder.display()))
            .collect();
        problems.extend(self.missing_shards());
        let mut uses = HashMap::<String, usize>::new();
        let all = self.found.iter().flat_map(|(_, report)| &report.scenarios);
        all.for_each(|scenario| *uses.entry(scenario.name.clone()).or_default() += 1);
        let labels = self.labels();
        merged.started = self.found.iter().map(|(_, report)| report.started.clone()).min().unwrap_or(merged.started);
        for ((_, report), label) in self.found.into_iter().zip(labels) {
            problems.extend(own_problems(&report).iter().map(|problem| format!("{label}: {problem}")));
            merged.outcome = merged.outcome.max(if report.outcome.is_bad() { Outcome::Failed } else { report.outcome });
            merged.seconds = merged.seconds.max(report.seconds);
            merged.simulated |= report.simulated;
            merged.providers.extend(report.providers);
            merged.remarks.extend(report.remarks.iter().map(|remark| format!("{label}: {remark}")));
            add_new(&mut merged.planned, report.planned);
            add_new(&mut merged.required, report.required);
            merged.scenarios.extend(report.scenarios.into_iter().map(|mut scenario| {
                // Runs of one scenario, such as on two providers, are columns of the matrix.
                if uses[&scenario.name] > 1 {
                    scenario.name = format!("{}/{label}", scenario.name);
                }
                scenario
            }));
        }
        let positions: HashMap<_, _> = merged.planned.iter().zip(0..).collect();
        merged.scenarios.sort_by_key(|scenario| positions.get(&scenario.name).copied().unwrap_or(usize::MAX));
        problems.into_iter().for_each(|problem| merged.fail(Outcome::Failed, problem));
        merged
    }

    /// Each folder's own name, or its whole path where that does not tell it from another.
    fn labels(&self) -> Vec<String> {
        let names: Vec<_> = self.found.iter().map(|(folder, _)| folder.file_name()).collect();
        let label = |(folder, _): &(PathBuf, Report)| match folder.file_name() {
            Some(name) if names.iter().filter(|other| **other == Some(name)).count() == 1 => name.display().to_string(),
            _ => folder.display().to_string(),
        };
        self.found.iter().map(label).collect()
    }

    /// Shards belong together if they split the same scenarios in the same way.
    fn missing_shards(&self) -> Vec<String> {
        let mut gates = BTreeMap::<_, Vec<u16>>::new();
        for (_, report) in &self.found {
            report.shard.inspect(|shard| gates.entry((shard.count, &report.planned)).or_default().push(shard.index));
        }
        let mut problems = Vec::new();
        for ((count, planned), present) in gates {
            let copies = |index| present.iter().filter(|other| **other == index).count();
            let most = present.iter().copied().map(copies).max().unwrap_or_default();
            for shard in (1..=count).filter(|index| copies(*index) < most).map(|index| Shard { index, count }) {
                let own: Vec<_> = own_part(planned, Some(shard)).collect();
                let with = if own.is_empty() { String::new() } else { format!(", and with it {}", own.join(", ")) };
                problems.push(format!("shard {shard} is missing{with}"));
            }
        }
        problems
    }
}

fn own_part(planned: &[String], shard: Option<Shard>) -> impl Iterator<Item = &str> {
    let own = planned.iter().enumerate().filter(move |(position, _)| shard.is_none_or(|shard| shard.takes(*position)));
    own.map(|(_, name)| name.as_str())
}

/// What is wrong with a run, other than its scenarios' own failures.
fn own_problems(report: &Report) -> Vec<String> {
    let subject = report.shard.map_or("the run".to_owned(), |shard| format!("shard {shard}"));
    let unfinished = match report.outcome {
        Outcome::Interrupted => Some(format!("{subject} was interrupted")),
        _ => (!report.finished).then(|| format!("{subject} did not finish")),
    };
    // In a merged report, a name may have gained its folder's.
    let has_run = |name: &&str| report.scenarios.iter().any(|scenario| covers(name, &scenario.name));
    let absent: Vec<_> = own_part(&report.planned, report.shard).filter(|name| !has_run(name)).collect();
    let absent = (!absent.is_empty()).then(|| format!("there is no verdict on {}", absent.join(", ")));
    [unfinished, report.error.clone(), absent].into_iter().flatten().collect()
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

fn read(path: &Path) -> Result<Report, String> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let bad = |problem: &dyn std::fmt::Display| format!("cannot read {}: {problem}", path.display());
    let text = std::fs::read_to_string(path).map_err(|error| bad(&error))?;
    let text = text.trim_start_matches('\u{feff}');
    let Versioned { format } = serde_json::from_str(text).map_err(|error| bad(&error))?;
    if format > FORMAT {
        return Err(bad(&format_args!("it has format {format}, and this capi-harness reads up to {FORMAT}")));
    }
    let report: Report = serde_json::from_str(text).map_err(|error| bad(&error))?;
    match report.shard.filter(|shard| !(1..=shard.count).contains(&shard.index)) {
        Some(shard) => Err(bad(&format_args!("there is no shard {shard}"))),
        None => Ok(report),
    }
}
