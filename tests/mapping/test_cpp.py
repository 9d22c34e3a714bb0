"""`map` on C++: classes, templates and the standard library."""

from tests.mapping.commands import line_of, offloom, written

ROW = 800


def test_a_member_array_stays_over_the_calls_of_a_method(moves):
    text = """
        struct Counter {
          double value[100] = {};
          void add(double amount) {
            KERNEL
            for (int i = 0; i < 100; i++) value[i] += amount + i;
          }
        };
        int main() {
          Counter counter;
          for (int t = 0; t < 5; t++) counter.add(t);
          show(counter.value, 100);
        }"""
    assert moves(text, name="program.cpp") == (ROW, ROW)


def test_private_members_are_mapped_from_inside_their_class(moves):
    header = """
        template <class T> class Field {
          T *data;
          int n;
        public:
          explicit Field(int n) : data(new T[n]), n(n) {
            for (int i = 0; i < n; i++) data[i] = i;
          }
          ~Field() {
            delete[] data;
          }
          void scale(T factor) {
            KERNEL
            for (int i = 0; i < n; i++) data[i] *= factor;
          }
          T sum() const {
            T total = 0;
            for (int i = 0; i < n; i++) total += data[i];
            return total;
          }
        };"""
    text = """
        #include "field.h"
        int main(int argc, char **) {
          Field<double> field(100 * argc);
          for (int t = 0; t < 10; t++) field.scale(2);
          printf("%g\\n", field.sum());
        }"""
    to, back = moves(text, name="program.cpp", others=[("field.h", header)])
    assert ROW <= to < ROW + 64 and back == ROW


def test_vectors_are_mapped_through_their_data(moves):
    text = """
        #include <numeric>
        #include <vector>
        template <class T> void relax(const std::vector<T> &from, std::vector<T> &to) {
          const T *f = from.data();
          T *t = to.data();
          size_t n = to.size();
          KERNEL
          for (size_t i = 0; i < n; i++) t[i] = f[n - 1 - i] + i;
        }
        int main(int argc, char **) {
          std::vector<double> u(100 * argc), v;
          std::iota(u.begin(), u.end(), 0);
          v.resize(u.size());
          for (int t = 0; t < 7; t++) {
            relax(u, v);
            std::swap(u, v);
          }
          for (double x : u) printf("%g ", x);
          printf("%g\\n", std::accumulate(u.begin(), u.begin() + 5, 0.0));
        }"""
    assert moves(text, name="program.cpp") == (ROW, ROW)


def test_lambdas_smart_pointers_and_virtual_calls_are_followed(moves):
    text = """
        #include <memory>
        template <class F> void for_all(int n, F body) {
          KERNEL
          for (int i = 0; i < n; i++) body(i);
        }
        struct Stage {
          virtual void apply(double *a, int n) { a[0] = n; }
          virtual ~Stage() = default;
        };
        struct Ramp : Stage {
          void apply(double *a, int n) override { for_all(n, [=](int i) { a[i] += i; }); }
        };
        int main() {
          auto values = std::make_unique<double[]>(100);
          std::unique_ptr<Stage> stage(new Ramp);
          for (int t = 0; t < 5; t++) stage->apply(values.get(), 100);
          auto print = [&] { show(values.get(), 100); };
          print();
        }"""
    to, back = moves(text, name="program.cpp")
    assert to < ROW + 5 * 32 and back < ROW + 5 * 32


def test_an_exception_that_leaves_a_region_finds_the_data_on_the_host(moves):
    text = """
        static void run(double *a, int last) {
          for (int t = 0; t < 9; t++) {
            KERNEL
            for (int i = 0; i < 100; i++) a[i] += i;
            if (t == last) throw t;
          }
        }
        int main(int, char **argv) {
          double a[100] = {};
          try {
            run(a, atoi(argv[1]));
          } catch (int) {
            puts("stopped");
          }
          show(a, 100);
        }"""
    assert moves(text, ["3"], ["20"], name="program.cpp") == (ROW, ROW)


def test_a_vector_that_a_kernel_indexes_is_refused_with_the_remedy(tmp_path):
    text = """
        #include <vector>
        int main() {
          std::vector<double> v(100);
          KERNEL
          for (int i = 0; i < 100; i++) v[i] = i;
          return v[3];
        }"""
    path = written(tmp_path, text, "program.cpp")
    result = offloom("map", path)
    assert result.exit_code == 2
    assert f"program.cpp:{line_of(path, 'omp target')}" in result.stderr
    assert "v.data()" in result.stderr
