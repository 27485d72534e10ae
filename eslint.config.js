import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target', '.tools', 'bench/run'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  {
    files: ['src/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      // Text from a fan, an operator or a client key must never be parsed as HTML.
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property })),
      ],
    },
  },
  {
    // The gateway strips line breaks from these, and supplies the two constants.
    files: ['src/edge/page/**'],
    languageOptions: { globals: { TEXT: 'readonly', LANGUAGE: 'readonly' } },
    rules: { semi: 'error', quotes: ['error', 'single', { allowTemplateLiterals: true }] },
  },
  { files: ['tests/browser/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  {
    files: ['k6/**'],
    languageOptions: {
      globals: { __ENV: 'readonly', __ITER: 'readonly', __VU: 'readonly', console: 'readonly', open: 'readonly' },
    },
  },
];
