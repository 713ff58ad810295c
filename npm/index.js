'use strict'

const { RewindError } = require('./error.js')
const { Project } = require('./project.js')

module.exports = { Project, RewindError }
