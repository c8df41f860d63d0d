"""The documentation site. From the top of the repository:

    sphinx-build -W -c docs/site . build/site

The sources stay where they are, so the same links work in a checkout. Pages, notebooks and public names are found by
themselves: a new one needs no line here.
"""

import inspect
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import treejit
from treejit.editor.widget import Editor
from treejit.risk.report.page import Report
from treejit.views.picture.page import Picture

ROOT = Path(__file__).parents[2]
STUBS = ROOT / "docs" / "reference"  # Written anew by each build, and not kept in git.
FOR_CONTRIBUTORS = ["CONTRIBUTING", "docs/architecture"]

project = "treejit"
release = treejit.__version__
root_doc = "README"
include_patterns = ["*.md", "docs/**.md", "docs/reference/*.rst", "notebooks/*.ipynb", "notebooks/*.md"]
exclude_patterns = [".*", "build"]
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = False  # As on GitHub, so that two prices are no formula.
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
nb_execution_mode = "off"

default_role = "code"
smartquotes = False  # Quoted options are code, to be copied.
autodoc_typehints = "none"  # The docstrings give the types.
autosummary_generate = False
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"treejit {release}"
html_extra_path = ["index.html"]
html_math_renderer = "mathml"
html_show_copyright = False
html_copy_source = False


def write_stubs(app):
    """A page for each public name."""
    STUBS.mkdir(exist_ok=True)
    for stale in STUBS.glob("*.rst"):
        stale.unlink()
    for name in treejit.__all__:
        write_stub(name, f"treejit.{name}", getattr(treejit, name))
    write_stub("Picture", f"{Picture.__module__}.Picture", Picture)
    write_stub("Editor", f"{Editor.__module__}.Editor", Editor, members=False)  # Its bases' would drown its own two.
    write_stub("Report", f"{Report.__module__}.Report", Report)


def write_stub(name, path, public, members=True):
    if not members:
        directive = f".. autoclass:: {path}()"
    elif inspect.isclass(public):
        directive = f".. autoclass:: {path}\n   :members:\n   :inherited-members:"
    else:
        directive = f".. autofunction:: {path}"
    (STUBS / f"{name}.rst").write_text(f"{name}\n{'=' * len(name)}\n\n{directive}\n", encoding="utf-8")


def skip_scikit_learns_members(app, what, name, member, skip, options):
    """Their docstrings link into scikit-learn's own site."""
    is_foreign = str(getattr(member, "__module__", "")).startswith("sklearn")
    return True if is_foreign or name.endswith("_request") else None


def add_contents(app, page, source):
    if page == "README":
        source[0] += toctree([name for name in pages("docs/*.md") if name not in FOR_CONTRIBUTORS], "Manual")
        source[0] += toctree(["notebooks/README", "CHANGELOG"], "More")
        source[0] += toctree(FOR_CONTRIBUTORS + pages("docs/contributing/*.md"), "For contributors")
    elif page == "notebooks/README":
        source[0] += toctree([f"/{name}" for name in pages("notebooks/*.ipynb")])
    elif page == "docs/api":
        names = "".join(f"   ~treejit.{name}\n" for name in treejit.__all__)
        source[0] += f"\n## All public names\n\n```{{eval-rst}}\n.. autosummary::\n   :nosignatures:\n\n{names}```\n"
        source[0] += toctree([f"reference/{name}" for name in [*treejit.__all__, "Picture", "Editor", "Report"]])


def pages(pattern):
    """In the order in which the README links to them. The others follow."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Manual")[2]
    paths = sorted(path.relative_to(ROOT) for path in ROOT.glob(pattern))
    paths.sort(key=lambda path: len(readme.partition(path.as_posix())[0]))
    return [path.with_suffix("").as_posix() for path in paths]


def toctree(names, caption=None):
    options = f":hidden:\n:caption: {caption}" if caption else ":hidden:"
    return f"\n```{{toctree}}\n{options}\n\n" + "\n".join(names) + "\n```\n"


def write_mathml(writer, node):
    """Browsers draw MathML by themselves, where Sphinx's usual MathJax is fetched from the network."""
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app):
    app.connect("builder-inited", write_stubs)
    app.connect("autodoc-skip-member", skip_scikit_learns_members)
    app.connect("source-read", add_contents)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
