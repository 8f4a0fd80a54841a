//! Flavors by version pairs, which turn one scenario into many.

use std::collections::{BTreeMap, BTreeSet};

use serde_saphyr::Spanned;

use super::{file, reader::Reader};
use crate::model::Version;

/// As many jobs as a matrix of GitHub Actions may have.
const MOST_CELLS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Matrix {
    pub line: u64,
    /// The scenarios that it multiplies.
    pub scenarios: Vec<String>,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// What follows the scenario's name: `/k3s/v1.31.4-v1.32.4`.
    pub suffix: String,
    pub flavor: Option<String>,
    /// They beat even the environment, or every cell could test the same versions under its own name.
    pub variables: BTreeMap<String, String>,
}

impl Matrix {
    /// The scenario and the cell that a name stands for, if it is one of the matrix.
    pub fn split<'a>(&self, name: &'a str) -> Option<(&'a str, &Cell)> {
        let is_multiplied = |scenario: &&str| self.scenarios.iter().any(|other| other == scenario);
        self.cells.iter().find_map(|cell| Some((name.strip_suffix(&cell.suffix).filter(is_multiplied)?, cell)))
    }
}

impl Reader<'_> {
    pub(super) fn matrix(&mut self, matrix: &Spanned<file::Matrix>) -> Matrix {
        let file = &matrix.value;
        let flavors = file.flavors.iter().flatten().filter_map(|text| self.text(text)).map(|flavor| Cell {
            suffix: format!("/{}", if flavor.is_empty() { "default" } else { &flavor }),
            flavor: Some(flavor),
            ..Cell::default()
        });
        let flavors: Vec<_> = flavors.collect();
        let pairs: Vec<_> = file.versions.iter().flatten().filter_map(|pair| self.pair(pair)).collect();
        let size = flavors.len().max(1) * pairs.len().max(1);
        let scenarios = match &file.scenarios {
            Some(names) => names.iter().filter_map(|name| self.text(name)).collect(),
            None => vec!["lifecycle".to_owned()],
        };
        if size > MOST_CELLS {
            self.complain(matrix, format!("the matrix has {size} cells, and may have {MOST_CELLS}"));
            return Matrix::default();
        }
        if file.flavors.as_ref().is_none_or(Vec::is_empty) && file.versions.as_ref().is_none_or(Vec::is_empty) {
            self.complain(matrix, "the matrix needs flavors, versions or both");
        }
        let or_one = |cells: Vec<Cell>| if cells.is_empty() { vec![Cell::default()] } else { cells };
        let (pairs, mut cells, mut seen) = (or_one(pairs), Vec::new(), BTreeSet::new());
        for Cell { suffix, flavor, .. } in or_one(flavors) {
            for pair in &pairs {
                let suffix = format!("{suffix}{}", pair.suffix);
                match seen.insert(suffix.clone()) {
                    true => cells.push(Cell { suffix, flavor: flavor.clone(), variables: pair.variables.clone() }),
                    false => self.complain(matrix, format!("the matrix has the cell {} twice", &suffix[1..])),
                }
            }
        }
        Matrix { line: matrix.defined.line(), scenarios, cells }
    }

    fn pair(&mut self, pair: &Spanned<file::VersionPair>) -> Option<Cell> {
        let mut version = |field, text: &Option<file::Text>| {
            let version = self.required(pair, field, text)?;
            match version.parse::<Version>() {
                Err(error) if !Version::is_release_label(&version) => self.complain(pair, format!("{field}: {error}")),
                _ => {}
            }
            Some(version)
        };
        let (from, to) = (version("from", &pair.value.from), version("to", &pair.value.to));
        let own = pair.value.variables.iter().flatten();
        let mut variables: BTreeMap<_, _> =
            own.filter_map(|(name, text)| Some((name.clone(), self.text(text)?))).collect();
        let (from, to) = (from?, to?);
        for (suffix, version) in [("", &from), ("_UPGRADE_FROM", &from), ("_UPGRADE_TO", &to)] {
            variables.insert(format!("KUBERNETES_VERSION{suffix}"), version.clone());
        }
        Some(Cell { suffix: format!("/{from}-{to}"), flavor: None, variables })
    }
}
