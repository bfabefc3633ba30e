from Cython.Build import cythonize
from setuptools import Extension, setup

import coterie

module = Extension("outliers", ["outliers.pyx"], include_dirs=[coterie.get_include()])
setup(ext_modules=cythonize([module]))
