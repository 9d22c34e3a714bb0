"""Graphs are read from files as people have them."""

import gzip

import pytest

from offloom import graph

WEIGHTED = [[0, 2.5, 0], [0, 0, 4], [0, 0, 0]]
MATRIX = "%%MatrixMarket matrix coordinate real general\n% née\n3 3 2\n1 2 2.5\n2 3 4\n"


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2.5\n1 2 4",
        "# from Orléans\n% more\n\n 0\t1\t2.5\n\n1  2 4 # last\n",
        "\ufeffsource,target,weight\r\n0,1,2.5\r\n1, 2, 4\r\n",
        '"u";"v";"w"\n"0";"1";"2.5"\n1;2;4\n',
        ",Weight,Target,Source,kind\n0,2.5,1,0,road\n1,4,2,1,rail\n",
        "0 1 2.5 1700000000\n1 2 4 1700000001\n",
        "0.0e+00,1.0,2.5,\n1,2,4,\n,,,\n",
        '"from" "to" "cost"\n"1" 0 1 2.5\n"2" 1 2 4\n',
        "id,node1,node2,w\n7,0,1,2.5\n8,1,2,4\n",
        "source\ttarget\tlabel\tweight\tyear\n0\t1\t\t2.5\t1999\n1\t2\tRoute 66, #4\t4\t\n",
        "label\tu\tv\tw\tyear\nx\t0\t1\t2.5\t1999\n\t1\t2\t4\t1999\n",
        "source\ttarget\tweight\n0\t\t1\t\t2.5\n1\t\t2\t\t4\n",
        'u,v,label,w\n0,1,"a; b, c",2.5\n1,2,Room #4,4\n',
        'label u v w\n"Route 66" 0 1 2.5\nx 1 2 4 # last\n',
        "0 1 2.5 Main Street\n1 2 4\n",
        '"u", "v", "w" # roads\n0, 1, 2.5\n1, 2, 4\n',
        "source target weight\n0,1,2.5\n1,2,4\n",
        "u\tv\tw\n0\t1\t2.5\n1 2 4\n",
        "0\t1\t2.5\t9\n1 2 4 9\n",
        "0,1,2.5,7 # a, b\n1,2,4 #c\n",
        '"u","v","w"\n"7",0,1,2.5\n"9",1,2,4\n',
        'u,v,w,name\n0,1,2.5,"Room # 4"\n1,2,4,hall\n',
        MATRIX,
        "\n" + MATRIX[1:].replace("real", "integer"),
        "\ufeff" + MATRIX.upper().replace("\n", "\r\n"),
    ],
)
@pytest.mark.parametrize("name", ["my graph.txt", "graph.GZ"])
def test_each_spelling_gives_the_same_graph(tmp_path, text, name):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("GZ") else data)
    assert graph.read(tmp_path / name).to_scipy().toarray().tolist() == WEIGHTED


def test_edges_go_both_ways_where_that_is_said(tmp_path):
    (path := tmp_path / "g").write_text("0 1 {}\n")
    assert (graph.read(path).edge_count, graph.read(path, directed=False).edge_count) == (1, 2)
    path.write_text("%%MatrixMarket matrix coordinate pattern symmetric\n4 4 1\n2 1\n")
    assert (graph.read(path).n, graph.read(path).edge_count) == (4, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"0 1 2\n# gap\n1 2\n3 4 5\n", "line 3 is not two whole numbers and a weight: '1 2'"),
        (b"0 1\n1", "line 2"),
        (b"0 1.5\n", "vertex 1.5 is not a whole number"),
        (b"# nothing\n", "no edges"),
        (b"a b\nc d\n", "line 2"),
        (b"time,a,b\n0,5,6\n", "which of the columns"),
        (b"name u v\nRoute 66 0 1\n", "line 2 is not two whole numbers under 3 headings"),
        (b"u v w year\n0 1 2 1999\n1 2 1999\n", "line 3"),
        (b"u,v,w,kind\n0,1,2,5,road\n", "line 2"),
        (b"u,v\n0,1,5\n", "line 2"),
        (b"0\t1\t2\t1999\n1\t2\t\t1999\n", "line 2"),
        (MATRIX.replace("2.5", "2,5").encode(), "line 4 has a stray ','"),
        (b"0 -1\n", "vertex -1 is not a whole number from 0"),
        ("0 1\n".encode("utf-16"), "UTF-8"),
        (MATRIX.encode()[:-6], "[Tt]runcated"),
        (MATRIX.replace("3 3 2", "3 4 2").encode(), "square"),
        (MATRIX.replace("2 3 4", "2 9 4").encode(), "out of bounds"),
    ],
)
def test_a_bad_file_is_named(tmp_path, data, message):
    (path := tmp_path / "bad.txt").write_bytes(data)
    with pytest.raises(ValueError, match=rf"bad\.txt: .*{message}"):
        graph.read(path)


def test_a_matrix_without_its_banner_is_no_edge_list(tmp_path):
    (path := tmp_path / "g.MTX").write_text(MATRIX.partition("\n")[2])
    with pytest.raises(ValueError, match="MatrixMarket"):
        graph.read(path)


def test_a_column_is_a_weight_only_if_that_is_said(tmp_path):
    (path := tmp_path / "g.csv").write_text("u,v,minutes\n0,1,7\n")
    assert graph.bfs(graph.read(path), 0)[1] == 1
    assert graph.sssp(graph.read(path, weight="minutes"), 0)[1] == 7
    with pytest.raises(ValueError, match="had 'minutes'"):
        graph.sssp(graph.read(path), 0)


def test_a_truncated_archive(tmp_path):
    whole = gzip.compress("".join(f"{i} {i * i % 997}\n" for i in range(9999)).encode())
    (path := tmp_path / "cut.gz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match=r"cut\.gz: the file is truncated"):
        graph.read(path)


def test_a_long_list_may_be_untidy_or_wrong_anywhere(tmp_path):
    lines = [f"{k} {k + 1}" for k in range(40_000)]
    lines[20_000:20_001] = ["% half way", "2e4 20001.0 {}", *["# nothing"] * 40_000]
    (path := tmp_path / "path.txt").write_text("\n".join(lines))
    assert graph.bfs(graph.read(path), 0).tolist() == list(range(40_001))
    path.write_text("\n".join([*lines, "1 2 3"]))
    with pytest.raises(ValueError, match="line 80002 is not two whole numbers: '1 2 3'"):
        graph.read(path)
