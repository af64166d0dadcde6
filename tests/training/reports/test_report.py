from training.reports.figures import draw
from training.reports.report import Report, ReportSection


def test_a_new_report_removes_the_last_one_s_figures_and_nobody_else_s(tmp_path):
    figure = draw("Old", lambda axes: axes.set_axis_off())
    Report("First", {}, [ReportSection("Deaths", [figure])]).write(tmp_path)
    assert (tmp_path / "figures" / "01-deaths-old.svg").exists()
    (own := tmp_path / "figures" / "01-flow-chart.svg").write_text("<svg/>")
    Report("Second", {}, []).write(tmp_path)
    assert list(own.parent.iterdir()) == [own]
