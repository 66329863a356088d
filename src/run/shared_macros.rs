//! Settles which edits of macros are made.
//!
//! Each edit is judged alone. It is made if every model whose SQL it changes asks for that same edit. A model that asks
//! for one which is refused plans again: first with only floors in macros, which its fellow callers may share, and then
//! with no edit of a macro. It may then get its filter written into its own file.

use super::callers::{Macro, is_changed_by};
use super::{ModelReport, Run};
use crate::edit::{Edit, MacroEdits, apply};
use crate::error::Result;
use crate::plan::{Cause, Rule};
use crate::project::ModelId;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

type MacroEdit = (Macro, Edit);

/// A model that may call an edited macro.
struct Caller {
    /// Nothing if it is not incremental.
    report: Option<ModelReport>,
    /// What its plan was allowed, and the edits that it then asked for.
    allowed: MacroEdits,
    edits: Vec<MacroEdit>,
    /// Why it was allowed no more.
    veto: Option<String>,
}

/// What an edit means to a model that does not ask for it.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    /// Its own fix takes the call away, so the two go together.
    NoneOnceFixed,
    Changes,
}

/// One pass over the edits that the selected models lead to.
#[derive(Default)]
struct Pass {
    /// The models whose fixes go together, with the macros that tie each in besides those that it edits.
    members: BTreeMap<ModelId, BTreeSet<Macro>>,
    /// The models that must plan again, and why.
    refused: BTreeMap<ModelId, String>,
}

struct Agreement<'a> {
    run: &'a Run<'a>,
    excluded: &'a FxHashSet<ModelId>,
    known: FxHashMap<ModelId, Caller>,
    callers: FxHashMap<Macro, std::result::Result<Vec<ModelId>, String>>,
    effects: BTreeMap<(ModelId, MacroEdit), Effect>,
}

impl Run<'_> {
    /// Brings in the callers that were not selected, and plans again where callers disagree.
    pub(super) fn agree_on_macros(&self, reports: &mut Vec<ModelReport>, excluded: &FxHashSet<ModelId>) -> Result<()> {
        if reports.iter().flat_map(|report| &report.fix).all(|fix| fix.macros.is_empty()) {
            return Ok(());
        }
        let selected: Vec<ModelId> = reports.iter().map(|report| report.id).collect();
        let known =
            reports.drain(..).map(|report| (report.id, self.caller(Some(report), MacroEdits::All, None))).collect();
        let mut agreement =
            Agreement { run: self, excluded, known, callers: Default::default(), effects: Default::default() };
        let members = loop {
            let pass = agreement.pass(&selected)?;
            if pass.refused.is_empty() {
                break pass.members;
            }
            agreement.plan_again(pass.refused)?;
        };
        let is_selected: FxHashSet<&ModelId> = selected.iter().collect();
        for id in selected.iter().chain(members.keys().filter(|id| !is_selected.contains(id))) {
            let Some(Caller { report: Some(mut report), veto, .. }) = agreement.known.remove(id) else { continue };
            let holds = report.findings.iter_mut().filter_map(|finding| finding.hold.as_mut());
            for hold in holds.filter(|hold| hold.cause == Cause::SharedMacro) {
                hold.reason.extend(veto.iter().map(|veto| format!(", and {veto}")));
            }
            if let Some((fix, ties)) = report.fix.as_mut().zip(members.get(id)) {
                fix.macros = ties.iter().chain(&fix.macros).copied().collect::<BTreeSet<_>>().into_iter().collect();
            }
            reports.push(report);
        }
        Ok(())
    }

    fn caller(&self, report: Option<ModelReport>, allowed: MacroEdits, veto: Option<String>) -> Caller {
        let mut edits = Vec::new();
        for fix in report.iter().flat_map(|report| &report.fix) {
            for (edited, file) in
                fix.macros.iter().filter_map(|edited| Some((*edited, self.project.macros.file(edited.0)?)))
            {
                let of_file =
                    fix.files.iter().filter(|edits| edits.file.path == file.source.path).flat_map(|edits| &edits.edits);
                let in_macro = of_file.filter(|edit| edit.touches(file.definitions[edited.1].range));
                edits.extend(in_macro.map(|edit| (edited, edit.clone())));
            }
        }
        Caller { report, allowed, edits, veto }
    }
}

impl Agreement<'_> {
    fn pass(&mut self, selected: &[ModelId]) -> Result<Pass> {
        let (mut pass, mut judged) = (Pass::default(), BTreeSet::new());
        let mut waiting = selected.to_vec();
        while let Some(id) = waiting.pop() {
            pass.members.entry(id).or_default();
            for edit in self.known[&id].edits.clone() {
                if judged.insert(edit.clone()) {
                    waiting.extend(self.judge(&edit, &mut pass)?);
                }
            }
        }
        // A model that asked for more may yet agree to a floor, so those that have only floors wait for its answer.
        let asked_for_more = |id: &ModelId| self.known[id].allowed == MacroEdits::All;
        if pass.refused.keys().any(asked_for_more) {
            pass.refused.retain(|id, _| asked_for_more(id));
        }
        Ok(pass)
    }

    /// Gives the models that must be fixed with the edit, or none if it is refused.
    fn judge(&mut self, edit: &MacroEdit, pass: &mut Pass) -> Result<Vec<ModelId>> {
        let (run, edited) = (self.run, edit.0);
        let callers = self.callers.entry(edited).or_insert_with(|| run.callers(edited)).clone();
        let new =
            callers.iter().flatten().filter(|id| !self.known.contains_key(id)).collect::<Vec<_>>().into_par_iter();
        let examine = |id: &ModelId| {
            let report = if self.excluded.contains(id) { None } else { run.examine(*id, MacroEdits::All)? };
            Ok((*id, run.caller(report, MacroEdits::All, None)))
        };
        let examined: Vec<_> = new.map(examine).collect::<Result<_>>()?;
        self.known.extend(examined);

        let mut asking: Vec<ModelId> =
            self.known.iter().filter(|(_, caller)| caller.edits.contains(edit)).map(|(id, _)| *id).collect();
        asking.sort_unstable();
        let is_rival = |other: &MacroEdit| other.0 == edited && other != edit && other.1.touches(edit.1.range);
        let others: Vec<ModelId> =
            callers.iter().flatten().copied().filter(|id| asking.binary_search(id).is_err()).collect();
        let rivals: Vec<ModelId> =
            others.iter().copied().filter(|id| self.known[id].edits.iter().any(is_rival)).collect();
        let name = |id: &ModelId| &run.project.model(*id).name;
        let needs_another =
            |id: &ModelId| format!("`{}`, which also runs that filter, needs another edit of it", name(id));
        let barred = asking.iter().find(|id| self.excluded.contains(id));
        let mut veto = callers.err().or(barred.map(|id| self.objection(*id))).or(rivals.first().map(needs_another));
        let mut tied = Vec::new();
        for id in others {
            match veto.is_none().then(|| self.effect(id, edit)) {
                None => break,
                Some(Effect::None) => {}
                Some(Effect::NoneOnceFixed) => tied.push(id),
                Some(Effect::Changes) => veto = Some(self.objection(id)),
            }
        }
        let Some(veto) = veto else {
            tied.iter().for_each(|id| _ = pass.members.entry(*id).or_default().insert(edited));
            return Ok([asking, tied].concat());
        };
        pass.refused.extend(rivals.iter().filter_map(|id| Some((*id, needs_another(asking.first()?)))));
        pass.refused.extend(asking.into_iter().map(|id| (id, veto.clone())));
        Ok(Vec::new())
    }

    fn effect(&mut self, id: ModelId, edit: &MacroEdit) -> Effect {
        let (run, report) = (self.run, self.known[&id].report.as_ref().filter(|_| !self.excluded.contains(&id)));
        let ((file, _), change) = edit;
        *self.effects.entry((id, edit.clone())).or_insert_with(|| {
            let model = run.project.model(id);
            let own = report
                .iter()
                .flat_map(|report| &report.fix)
                .flat_map(|fix| &fix.files)
                .find(|own| own.file.path == model.path);
            let is_changed = |text: &str| is_changed_by(run, id, text, *file, change);
            match own.and_then(|own| apply(&own.file.text, &own.edits).ok()) {
                _ if !is_changed(model.text()) => Effect::None,
                Some(fixed) if !is_changed(&fixed) => Effect::NoneOnceFixed,
                _ => Effect::Changes,
            }
        })
    }

    /// Why a model whose SQL an edit would change does not ask for it.
    fn objection(&self, id: ModelId) -> String {
        let is_on_filter = |rule: Rule| {
            [
                Rule::MissingLookback,
                Rule::EmptyTarget,
                Rule::ClockWatermark,
                Rule::PartialAggregate,
                Rule::PartialPartition,
            ]
            .contains(&rule)
        };
        let why = match &self.known[&id].report {
            _ if self.excluded.contains(&id) => "is excluded or in the baseline".to_owned(),
            None => "is disabled or not incremental".to_owned(),
            Some(report) if report.unanalysed.is_some() => "could not be analysed".to_owned(),
            Some(report) => {
                match report.findings.iter().find(|finding| !finding.is_fixed && is_on_filter(finding.rule)) {
                    Some(held) => format!("has its own fix of `{}` held back", held.rule),
                    None => "is not shown to need the edit".to_owned(),
                }
            }
        };
        format!("`{}`, which may run that filter too, {why}", self.run.project.model(id).name)
    }

    fn plan_again(&mut self, refused: BTreeMap<ModelId, String>) -> Result<()> {
        self.effects.retain(|(id, _), _| !refused.contains_key(id));
        let again = |(id, veto): (ModelId, String)| {
            let Caller { report, allowed, .. } = &self.known[&id];
            let allowed = if *allowed == MacroEdits::All { MacroEdits::Floors } else { MacroEdits::None };
            let fixed = report.iter().flat_map(|report| &report.findings).filter(|finding| finding.is_fixed);
            let has_only_floors =
                fixed.map(|finding| finding.rule).all(|rule| matches!(rule, Rule::EmptyTarget | Rule::MissingDedup));
            let report = match allowed == MacroEdits::Floors && has_only_floors {
                true => report.clone(),
                false => self.run.examine(id, allowed)?,
            };
            Ok((id, self.run.caller(report, allowed, Some(veto))))
        };
        let planned: Vec<_> = refused.into_par_iter().map(again).collect::<Result<_>>()?;
        self.known.extend(planned);
        Ok(())
    }
}
