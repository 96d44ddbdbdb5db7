// Each reader's sheet: their answers, their comment, and what their last saved file held.
// Sheets stay in this browser under the reader's code, so that closing the tab loses nothing.
class Sheets {
  // Where the browser refuses storage, this is the only copy.
  #ofThisTab = new Map();

  constructor(studyId) {
    this.studyId = studyId;
  }

  // The two roles are asked different questions, so one code may have a sheet for each.
  nameOf({ reader, role }) {
    const code = reader.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");
    return `reader study ${this.studyId} ${role} ${code}`;
  }

  find(name) {
    try {
      return JSON.parse(localStorage.getItem(name)) ?? this.#ofThisTab.get(name);
    } catch {
      return this.#ofThisTab.get(name);
    }
  }

  keep(sheet) {
    this.#ofThisTab.set(this.nameOf(sheet), sheet);
    try {
      localStorage.setItem(this.nameOf(sheet), JSON.stringify(sheet));
    } catch {
      // The warning on leaving the page still stands.
    }
  }

  anyUnsaved() {
    return [...this.#ofThisTab.values()].some((sheet) => sheet.answers.length > 0 && !isSaved(sheet));
  }
}

function contentOf({ answers, comment }) {
  return JSON.stringify([answers, comment.trim()]);
}

function isSaved(sheet) {
  return sheet.savedContent === contentOf(sheet);
}

